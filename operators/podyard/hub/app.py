import logging

from fastapi import FastAPI

from podyard.delivery import routes as dag_routes
from podyard.hub import log_routes, upkeep_routes
from podyard.monitoring import json_logs
from podyard.monitoring import routes as monitoring_routes

logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
logging.getLogger("podyard").setLevel(logging.INFO)
json_logs.apply_if_wanted()

app = FastAPI(openapi_url=None)
app.include_router(log_routes.router)
app.include_router(upkeep_routes.router)
app.include_router(dag_routes.router)
app.include_router(monitoring_routes.router)


@app.get("/health")
async def health() -> None:
    pass

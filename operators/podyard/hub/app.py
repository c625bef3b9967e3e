import logging

from fastapi import FastAPI

from podyard.hub import json_logs
from podyard.hub.dags import routes as dag_routes
from podyard.hub.logs import routes as log_routes
from podyard.hub.records import routes as monitoring_routes
from podyard.hub.upkeep import routes as upkeep_routes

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

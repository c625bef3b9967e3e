from fastapi import FastAPI

from podyard.delivery import routes as dag_routes
from podyard.hub import log_routes

app = FastAPI(openapi_url=None)
app.include_router(log_routes.router)
app.include_router(dag_routes.router)


@app.get("/health")
async def health() -> None:
    pass

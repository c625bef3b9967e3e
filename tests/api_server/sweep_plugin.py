"""A plugin of the tests' API server. It lists the server's routes, and runs the hub's routes in the same process."""

from functools import cache

from airflow.plugins_manager import AirflowPlugin
from fastapi import FastAPI, Request
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from podyard.hub import auth, storage
from podyard.hub.logs import routes as logs
from podyard.hub.records import routes as records
from podyard.hub_client import client

app = FastAPI()
app.include_router(logs.router)
app.include_router(records.router)
app.dependency_overrides[auth.identify] = lambda: auth.Identity(None, "")
client.connect = lambda: TestClient(app)
# These two would read settings that only the hub has.
storage.bucket = lambda: None
records.store = cache(lambda: records.RecordStore(storage.root() / "records.sqlite", 30))


def paths(routes, prefix=""):
    for route in iter_route_contexts(routes):
        if "GET" in (route.methods or ()):
            yield prefix + route.path_format
        elif isinstance(mounted := getattr(route, "app", None), FastAPI) and mounted is not app:
            yield from paths(mounted.routes, prefix + route.path)


@app.get("/routes")
def get_routes(request: Request):
    return list(paths(request.scope["router"].routes))


class SweepPlugin(AirflowPlugin):
    name = "sweep"
    fastapi_apps = [{"name": "sweep", "app": app, "url_prefix": "/testing"}]

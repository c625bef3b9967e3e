"""Lists what Airflow's API server offers. Run it with `python -m tests.teams.api_surface` to print the list.

`reviewed_api.txt` holds the list as it was when the rules between teams were last checked against it.
"""

import inspect
import warnings


def _fields(schema, components):
    if "$ref" in schema:
        return set(components[schema["$ref"].rpartition("/")[2]].get("properties", ()))
    options = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *filter(None, [schema.get("items")])]
    return {field for option in options for field in _fields(option, components)}


def operations(router):
    """Yields the method, the path and the names of the inputs of each route, also of those that OpenAPI hides."""
    from fastapi import FastAPI

    pending = list(router.routes)
    while pending:
        route = pending.pop()
        if included := getattr(route, "original_router", None):
            pending += included.routes
        else:
            route.include_in_schema = True
    app = FastAPI()
    app.include_router(router)
    with warnings.catch_warnings(action="ignore"):
        spec = app.openapi()
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            query = {each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"}
            bodies = operation.get("requestBody", {}).get("content", {}).values()
            body = {field for each in bodies for field in _fields(each["schema"], spec["components"]["schemas"])}
            yield method.upper(), path, sorted(query | body)


def surface():
    from airflow.api_fastapi.auth.managers.base_auth_manager import BaseAuthManager
    from airflow.api_fastapi.auth.managers.models.resource_details import AccessView
    from airflow.api_fastapi.core_api.routes.public import public_router
    from airflow.api_fastapi.core_api.routes.ui import ui_router
    from airflow.api_fastapi.execution_api.routes import execution_api_router

    lines = [
        " ".join([f"/execution{path}", method, *inputs]) for method, path, inputs in operations(execution_api_router)
    ]
    lines += [f"{path} {method}" for router in (public_router, ui_router) for method, path, _ in operations(router)]
    lines += [f"AccessView.{view.name}" for view in AccessView]
    for name, method in inspect.getmembers(BaseAuthManager, inspect.isfunction):
        if "authorize" in name and not name.startswith("_"):
            lines.append(" ".join([f"BaseAuthManager.{name}", *list(inspect.signature(method).parameters)[1:]]))
    return sorted(lines)


if __name__ == "__main__":
    print(*surface(), sep="\n")

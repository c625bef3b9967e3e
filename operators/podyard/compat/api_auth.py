"""Identifies the caller of Airflow's API server: a user of the REST API, or a workload of the task API.

Relies on the dependencies in `airflow.api_fastapi.core_api.security`, and on a task API token being a JWT whose `sub`
is the id of a task instance or a callback. Airflow gives a plugin's apps and middlewares no authentication, and a
middleware runs before the dependencies of a route.
"""

from functools import cache
from typing import Any
from uuid import UUID

from airflow.api_fastapi.auth.tokens import JWTValidator, get_sig_validation_args
from airflow.api_fastapi.core_api.security import GetUserDep, bearer_scheme, get_user
from airflow.configuration import conf
from jwt import PyJWTError
from starlette.requests import Request

__all__ = ["GetUserDep", "user_of", "workload_id_of"]


async def user_of(request: Request) -> Any:
    """Raises Airflow's own HTTPException if the request has no valid token or cookie."""
    return await get_user(request, None, await bearer_scheme(request))


@cache
def _validator() -> JWTValidator:
    audience = conf.get_mandatory_list_value("execution_api", "jwt_audience")
    return JWTValidator(audience=audience, **get_sig_validation_args(make_secret_key_if_needed=False))


async def workload_id_of(request: Request) -> UUID | None:
    """Returns None if the request has no valid token of the task API."""
    try:
        claims = await _validator().avalidated_claims(request.headers.get("authorization", "").partition(" ")[2])
        return UUID(claims["sub"])
    except (PyJWTError, KeyError, ValueError):
        return None

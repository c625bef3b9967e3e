CALLERS = """
import asyncio
from airflow.api_fastapi.app import create_app, get_auth_manager
from airflow.api_fastapi.execution_api.app import _jwt_generator
from airflow.executors.workloads import ExecuteCallback, ExecuteTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from podyard.compat.api_auth import user_of, workload_id_of

create_app("core")
manager, workload = get_auth_manager(), "0198b0a1-0000-7000-8000-000000000001"
login = manager.generate_jwt(manager.deserialize_user({"sub": "1"}))
task, callback = (kind.generate_token(workload, _jwt_generator()) for kind in (ExecuteTask, ExecuteCallback))

async def identify(header, value):
    request = Request({"type": "http", "headers": [(header.encode(), value.encode())]})
    try:
        user = (await user_of(request)).username
    except HTTPException as refusal:
        user = refusal.status_code
    return user, str(await workload_id_of(request)) == workload

async def identify_all():
    bearers = [await identify("authorization", f"Bearer {token}") for token in (login, task, callback)]
    return [*bearers, await identify("cookie", f"_token={login}"), await identify("accept", "*/*")]

result = asyncio.run(identify_all())
"""


def test_the_tokens_that_airflow_issues_identify_either_a_user_or_a_workload(migrated):
    by_login, by_task, by_callback, by_cookie, by_nothing = migrated.run(CALLERS)
    assert by_login == by_cookie == ["admin", False]
    assert by_task == by_callback == [403, True]
    assert by_nothing == [401, False]

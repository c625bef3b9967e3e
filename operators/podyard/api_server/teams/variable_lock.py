"""Keeps two teams from creating the same Variable at the same time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from airflow.utils.session import create_session_async
from sqlalchemy import text

_in_this_process = asyncio.Lock()


@asynccontextmanager
async def variable_lock(key: str) -> AsyncIterator[None]:
    """Holds across API servers. Each admits one call at a time, so that waiting calls cannot use up its connections."""
    async with _in_this_process, create_session_async() as session:
        await session.execute(text("SET LOCAL lock_timeout = '20s'"))
        await session.execute(text("SELECT pg_advisory_xact_lock(hashtext('variable'), hashtext(:key))"), {"key": key})
        yield

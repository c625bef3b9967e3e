"""Keeps a second team from taking a name between the check of its owner and the write."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from airflow.utils.session import create_session_async
from sqlalchemy import func, select, text

_in_this_process = asyncio.Lock()


@asynccontextmanager
async def lock(kind: str, name: str) -> AsyncIterator[None]:
    """Locks across API servers. Each server waits with one call at a time, so that its connections cannot run out."""
    async with _in_this_process, create_session_async() as session:
        await session.execute(text("SET LOCAL lock_timeout = '20s'"))
        await session.execute(select(func.pg_advisory_xact_lock(func.hashtext(kind), func.hashtext(name))))
        yield

"""Walks the stores in order. Only "absent" moves on to the next place."""

import os
import re
import threading
import time
from dataclasses import dataclass
from functools import cache, cached_property

import tenacity

from podyard.secrets.errors import SecretError, SecretUnusable, TransientError
from podyard.secrets.layout import Kind
from podyard.secrets.store import Store
from podyard.settings import Settings, current, own_team

_PINNED = re.compile(r"(.+)@([1-9][0-9]*)")


@dataclass(frozen=True, repr=False)
class Answer:
    value: str | None
    tried: tuple[str, ...]
    """One line for each place, with what it said."""


def report(kind: Kind, name: str, verdict: str, tried: tuple[str, ...]) -> str:
    return "\n  ".join([f"The {kind} {name!r}: {verdict}. Tried:", *tried])


class Lookup:
    def __init__(self, settings: Settings, team: str | None) -> None:
        self._settings = settings
        self._team = team
        self._answers: dict[tuple[Kind, str], tuple[float, Answer]] = {}
        self._lock = threading.Lock()

    def find(self, kind: Kind, name: str) -> Answer:
        # One look-up at a time, so that threads share the login and each other's answers.
        with self._lock:
            expiry, answer = self._answers.get((kind, name), (0, None))
            if answer is None or time.monotonic() >= expiry:
                answer = self._walk(kind, name)
                self._answers[kind, name] = time.monotonic() + self._settings.secrets.cache_seconds, answer
            return answer

    @cached_property
    def _stores(self) -> list[Store]:
        secrets = self._settings.secrets
        stores: list[Store] = []
        if secrets.vault.url:
            from podyard.secrets.vault import VaultStore

            stores.append(VaultStore(self._settings, self._team))
        return stores if secrets.first == "vault" else stores[::-1]

    def _walk(self, kind: Kind, name: str) -> Answer:
        pinned = _PINNED.fullmatch(name)
        bare, version = (pinned[1], int(pinned[2])) if pinned else (name, None)
        deadline = time.monotonic() + self._settings.secrets.retry_seconds
        patiently = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            wait=tenacity.wait_exponential_jitter(initial=0.1, max=4, jitter=0.2),
            stop=lambda attempt: time.monotonic() + attempt.upcoming_sleep > deadline,
            reraise=True,
        )
        tried: tuple[str, ...] = ()
        for store in self._stores:
            for path in store.paths(kind, bare):
                place = f"{store.title} {path}"
                try:
                    value = patiently(store.read, kind, path, version)
                    # The same number in the next place would be a version of another secret.
                    if value is None and version and patiently(store.read, kind, path, None) is not None:
                        raise SecretUnusable(f"it has no version {version}")
                except SecretError as error:
                    tried += (f"{place}: {error.verdict}: {error}",)
                    raise type(error)(report(kind, name, error.verdict, tried)) from None
                if value is not None:
                    return Answer(value, (*tried, f"{place}: found"))
                tried += (f"{place}: absent",)
        return Answer(None, tried)


@cache
def own_lookup() -> Lookup:
    """This process's look-up, with its pod's identity."""
    return Lookup(current(), own_team())


# A forked child must share neither sockets nor a held lock with its parent.
os.register_at_fork(after_in_child=own_lookup.cache_clear)

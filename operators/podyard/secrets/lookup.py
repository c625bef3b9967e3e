"""Searches the secret stores in order, with retries and a cache. Only an absent secret leads on to the next place."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import tenacity

from podyard.secrets.errors import SecretError, SecretUnusable, TransientError
from podyard.secrets.layout import Kind, split_version, uses_google
from podyard.secrets.store import SecretStore
from podyard.settings import Settings, current, own_team


@dataclass
class Search:
    """The state of one look-up: the places tried so far with their results, and the value once it is found."""

    kind: Kind
    name: str
    tried: tuple[str, ...] = ()
    value: str | None = field(default=None, repr=False)
    from_store: bool = False

    def ask(self, place: str, read: Callable[[], str | None]) -> None:
        """Reads from `place`, unless an earlier place had the value."""
        if self.value is None:
            with self.reporting_errors(place):
                self.value = read()
            self.tried += (f"{place}: {'absent' if self.value is None else 'found'}",)

    def ask_environment(self) -> None:
        variable = ("AIRFLOW_CONN_" if self.kind == "connection" else "AIRFLOW_VAR_") + self.name.upper()
        self.ask(f"environment {variable}", lambda: os.environ.get(variable))

    def using_value(self) -> AbstractContextManager[None]:
        return self.reporting_errors("its value")

    @contextmanager
    def reporting_errors(self, place: str) -> Iterator[None]:
        """Adds the list of places tried to an error that is raised at `place`."""
        try:
            yield
        except SecretError as error:
            self.tried += (f"{place}: {error.verdict}: {error}",)
            raise type(error)(self.report(error.verdict)) from None
        except Exception as error:
            # A library's own message may quote the secret.
            self.tried += (f"{place}: failed with {type(error).__name__}",)
            raise SecretError(self.report(SecretError.verdict)) from None

    def report(self, verdict: str) -> str:
        return "\n  ".join([f"The {self.kind} {self.name!r}: {verdict}. Tried:", *self.tried])


class Lookup:
    def __init__(self, settings: Settings, team: str | None) -> None:
        self._settings = settings
        self._team = team
        self._cache: dict[tuple[Kind, str], tuple[float, Search]] = {}
        self._lock = threading.RLock()

    def find(self, kind: Kind, name: str) -> Search:
        # Look-ups run one at a time, so that threads share the login and the cache.
        with self._lock:
            expiry, search = self._cache.get((kind, name), (0, None))
            if search is None or time.monotonic() >= expiry:
                search = self._search_stores(Search(kind, name))
                self._cache[kind, name] = time.monotonic() + self._settings.secrets.cache_seconds, search
            return replace(search)

    @cached_property
    def _stores(self) -> list[SecretStore]:
        secrets = self._settings.secrets
        stores: list[SecretStore] = []
        if secrets.vault.url:
            from podyard.secrets.vault import VaultStore

            stores.append(VaultStore(self._settings, self._team))
        if uses_google(self._settings):
            from podyard.secrets.secret_manager import GoogleStore

            stores.append(GoogleStore(self._settings, self._team))
        return stores if secrets.first == "vault" else stores[::-1]

    def _search_stores(self, search: Search) -> Search:
        name, version = split_version(search.name)
        deadline = time.monotonic() + self._settings.secrets.retry_seconds
        with_retries = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            wait=tenacity.wait_exponential_jitter(initial=0.1, max=4, jitter=0.2),
            stop=lambda attempt: time.monotonic() + attempt.upcoming_sleep > deadline,
            reraise=True,
        )
        for store in self._stores:
            paths = store.paths(search.kind, name)
            for path in paths:
                search.ask(f"{store.title} {path}", partial(with_retries, _read, store, search.kind, path, version))
            if search.value is not None:
                search.from_store = True
                break
            if paths:
                with search.reporting_errors(store.title):
                    with_retries(store.confirm_absence)
        return search


def _read(store: SecretStore, kind: Kind, path: str, version: int | None) -> str | None:
    value = store.read(kind, path, version)
    # The same number in the next place would be a version of another secret.
    if value is None and version and store.read(kind, path, None) is not None:
        raise SecretUnusable(f"it has no version {version}")
    return value


@cache
def own_lookup() -> Lookup:
    """Returns this process's `Lookup`, which has the pod's identity."""
    return Lookup(current(), own_team())


# A forked child must share neither sockets nor a held lock with its parent.
os.register_at_fork(after_in_child=own_lookup.cache_clear)

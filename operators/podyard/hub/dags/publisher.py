"""Keeps each team's latest archive in step with the source, and remembers what its authors must be told."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path

from podyard.hub.dags.git import Clone, GitError
from podyard.hub.dags.store import BudgetExceededError, Store
from podyard.monitoring import canary
from podyard.projects.build import IGNORE_FILE, Builder, BuildError, marker
from podyard.projects.files import File, Files
from podyard.projects.images import BUILD_FILE
from podyard.projects.tree import Part, Problem
from podyard.settings import Settings

MAX_NOTICES = 50
log = logging.getLogger(__name__)


class Publisher:
    def __init__(self, settings: Settings, store: Store, source: Clone | Path) -> None:
        self.settings, self.store, self.source = settings, store, source
        self._revision: str | None = None
        self._problems: dict[str, list[str]] = {}
        self._failure: list[str] = []
        self._failures_in_a_row = 0
        self._over_budget: set[str] = set()

    def notices(self, team: str) -> list[str]:
        return self._failure + self._problems.get(team, [])

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.poll()
            stop.wait(self.settings.dags.git.poll_seconds)

    def poll(self) -> None:
        try:
            self._update()
            self._failure, self._failures_in_a_row = [], 0
        except Exception as error:
            failure = [f"New pushes are not being delivered; the DAGs stay as they are. {error}"]
            if failure != self._failure:
                log.error(failure[0], exc_info=not isinstance(error, GitError | BuildError))
            self._failures_in_a_row += 1
            # Git hosts drop a request now and then.
            if self._failures_in_a_row > 1 or self._revision is None:
                self._failure = failure
            self._give_every_team_a_version()

    def _update(self) -> None:
        if any(map(self.store.has_room, self._over_budget)):
            self._revision = None
        if isinstance(self.source, Path):
            if self._revision is None:
                self._build("the image", self.source, [])
        elif self.source.head() != self._revision:
            self._build(*self.source.check_out())

    def _build(self, revision: str, folder: Path, submodules: list[str]) -> None:
        builder = Builder(folder, self.settings)
        absent = [Problem(path, "a git submodule, and those are not fetched: commit its files") for path in submodules]
        shared = builder.shared()
        shared.problems += [problem for problem in absent if problem.path.split("/")[0] in builder.layout.shared]
        whole, self._over_budget = True, set()
        for team in self.settings.teams:
            try:
                own = builder.team(team.name)
                own.problems += [problem for problem in absent if problem.path.split("/")[0] == team.name]
                self._publish(builder, team.name, own, shared, revision)
                problems = [*own.problems, *shared.problems]
                self._problems[team.name] = _notices(problems) + list(map(str, builder.unknown_teams()))
            except BudgetExceededError as error:
                self._over_budget.add(team.name)
                self._problems[team.name] = [f"The last push is not delivered. {error}"]
            except Exception as error:
                # Whatever one team's files do to the build, the next team is served.
                log.exception("Could not build the DAGs of %s", team.name)
                self._problems[team.name] = [f"{team.name}/ could not be built, and stays as it was: {error!r}"]
                whole = whole and not isinstance(error, OSError)
        self._give_every_team_a_version()
        # A full volume may have room at the next poll.
        self._revision = revision if whole else None

    def _publish(self, builder: Builder, team: str, own: Part, shared: Part, revision: str) -> None:
        earlier = self.store.latest_files(team) if own.problems or shared.problems else {}
        earlier_own = {path: file for path, file in earlier.items() if _is_own(path, team)}
        earlier_shared = {path: file for path, file in earlier.items() if path not in earlier_own}
        files = builder.bundle(team, _sound(own, earlier_own, depth=2), _sound(shared, earlier_shared, depth=1))
        path, content = canary.file_of(team)
        files[path] = File(content)
        before = self.store.latest(team)
        if (version := self.store.publish(team, files)) != before:
            log.info("The DAGs of %s are now version %s, from %s", team, version, revision)

    def _give_every_team_a_version(self) -> None:
        """An empty one, if need be: Airflow shows notices only from a bundle that has a version."""
        try:
            for team in self.settings.teams:
                if not self.store.latest(team.name):
                    self.store.publish(team.name, {BUILD_FILE: marker(self.settings)})
        except OSError:
            log.exception("Could not write to the hub's volume")


def _is_own(path: str, team: str) -> bool:
    return path.startswith(f"{team}/") if "/" in path else path != IGNORE_FILE


def _sound(part: Part, earlier: Files, depth: int) -> Files:
    """The part, with each folder at this depth that has a problem as it last was: half a project must never run."""
    if any(problem.whole_part for problem in part.problems):
        return earlier
    faulty = {tuple(problem.path.split("/")[:depth]) for problem in part.problems}

    def is_held(path: str) -> bool:
        names = tuple(path.split("/"))
        return names[:depth] in faulty or names[:1] in faulty

    new = {path: file for path, file in part.files.items() if not is_held(path)}
    return new | {path: file for path, file in earlier.items() if is_held(path)}


def _notices(problems: Sequence[Problem]) -> list[str]:
    if not problems:
        return []
    more = [f"… and {len(problems) - MAX_NOTICES} more"] if len(problems) > MAX_NOTICES else []
    heading = "These folders stay as they were last delivered, until this is mended:"
    return ["\n  ".join([heading, *map(str, problems[:MAX_NOTICES]), *more])]

"""Push DAGs to the git server that the tests' install reads."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from tests.stack.demo import services
from tests.stack.shell import ROOT, STATE, StackError, locked, run, say, wait_for
from tests.stack.tools import program

if TYPE_CHECKING:
    from tests.stack.stack import Stack

SOURCES = (ROOT / "dags", ROOT / "tests/cluster/dags")


def push_dags(stack: "Stack", files: dict[str, str | None] | None = None, *, wait: bool = True) -> None:
    """Make the server hold dags/ with the tests' DAGs on top, or else change only `files`: text, or None to delete."""
    with locked(STATE / "push.lock"):
        before = _versions(stack) if wait else {}
        changed = {path.split("/")[1] for path in _push(stack, files)}
    # Anything outside the teams' folders is in every team's bundle.
    teams = changed if changed <= set(stack.teams) else set(stack.teams)
    if wait and teams:
        _wait_until_parsed(stack, {team: before.get(team, set()) for team in teams})


def _push(stack: "Stack", files: dict[str, str | None] | None) -> list[str]:
    port = stack.cluster.forward(services.NAMESPACE, "git", 443)
    with tempfile.TemporaryDirectory() as folder:
        clone, ca = Path(folder, "clone"), Path(folder, "ca.crt")
        ca.write_text(stack.passwords["tls.crt"])
        environment = {"PATH": os.environ["PATH"], "GIT_SSL_CAINFO": str(ca), "GIT_CONFIG_NOSYSTEM": "1"}
        # The server reads no chunked request, which git sends when a push outgrows this buffer.
        options = ["-c", "http.postBuffer=500M", "-c", "user.name=tests", "-c", "user.email=tests@podyard.example"]

        def git(*words: object) -> str:
            return run(program("git"), *options, *words, cwd=clone, env=environment)

        clone.mkdir()
        git("clone", f"https://podyard:{stack.passwords['git']}@127.0.0.1:{port}/dags.git", ".")
        if files is None:
            shutil.rmtree(clone / "dags", ignore_errors=True)
            for source in SOURCES:
                shutil.copytree(
                    source, clone / "dags", ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
                )
        for name, text in (files or {}).items():
            file = clone / "dags" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True) if text is None else file.write_text(text)
        git("add", "--all")
        if changed := git("diff", "--cached", "--name-only", "--no-renames", "-z").split("\0")[:-1]:
            git("commit", "--message", "Change the DAGs")
            git("push", "origin", "HEAD:refs/heads/main")
    return changed


def _versions(stack: "Stack") -> dict[str, set[str]]:
    versions: dict[str, set[str]] = {}
    for dag in stack.airflow.dags():
        versions.setdefault(dag["bundle_name"], set()).add(dag["bundle_version"])
    return versions


def _wait_until_parsed(stack: "Stack", before: dict[str, set[str]]) -> None:
    def parsed() -> bool:
        now = _versions(stack)
        return not any(now.get(team, set()) & old for team, old in before.items())

    try:
        wait_for("Airflow to parse the pushed DAGs", parsed, timeout=120, interval=1)
    except StackError as error:  # A push that the hub refuses, or that changes no bundle, makes no new version.
        say(f"{error}; import errors: {list(stack.airflow.import_errors())}")

"""Runs the example workflow's own shell steps against a real git server. GitHub is absent, and Docker is a stand-in."""

import os
import sys
from pathlib import Path

import yaml

from podyard.hub.dags.git import Clone
from podyard.hub.dags.publisher import Publisher
from podyard.hub.dags.store import DagArchiveStore
from tests.projects.trees import make_settings, write_files
from tools.servers.git import Author, git_server
from tools.stack.shell import ROOT, run
from tools.stack.tools import program

DIGEST = "sha256:" + "b" * 64
DOCKER = f"""#!/bin/sh
if [ "$1" = run ]; then
    while [ "$1" != podyard ]; do shift; done
    shift
    exec {Path(sys.executable).parent}/podyard "$@"
fi
echo "$@" >> docker.log
echo '{{"containerimage.digest": "{DIGEST}"}}' > pushed.json
"""
PIPELINE = """
from airflow.sdk import task
from podyard import make_pipeline

make_pipeline(lambda context: task(lambda: "__PROJECT_ID__", task_id="one")())
"""


def test_a_pull_request_reaches_the_test_environment_with_its_image_pinned(tmp_path):
    repository = write_files(
        tmp_path / "repository",
        {
            "values/test.yaml": "environment: test\nteams: [{name: first}]\nimages: {registry: r.invalid}",
            "dags/first/shop/config.yml": "environments: {test: {project_id: shop-test}}",
            "dags/first/shop/Dockerfile": "ARG BASE_IMAGE\nFROM ${BASE_IMAGE}\n",
            "dags/first/shop/daily.py": PIPELINE,
        },
    )
    tools = write_files(tmp_path / "bin", {"docker": DOCKER})
    (tools / "docker").chmod(0o755)
    steps = yaml.safe_load((ROOT / "examples/ci/deliver-dags.yml").read_text())["jobs"]["deliver"]["steps"]

    with git_server(tmp_path / "server") as server:
        published = Author(server.url, server.credentials, repository / "published")
        published.push({"README.md": "Built DAGs"})
        published.git("remote", "add", "origin", server.url)
        published.git("push", "--set-upstream", "origin", "main")
        environment = os.environ | published.environment
        environment |= {"ENVIRONMENT": "test", "TAG": "pr-7", "AIRFLOW_IMAGE": "base:1", "GITHUB_SHA": "abc"}
        environment |= {"RUNNER_TEMP": str(tools), "GITHUB_PATH": str(tmp_path / "path")}
        environment["PATH"] = f"{tools}:{program('jq').parent}:{environment['PATH']}"
        scripts = [step for step in steps if "run" in step]
        # The last one twice: a run that changes nothing must pass too.
        for step in [*scripts, scripts[-1]]:
            folder = repository / step.get("working-directory", ".")
            run("bash", "-eo", "pipefail", "-c", step["run"], cwd=folder, env=environment)

        settings = make_settings(dags={"git": {"url": server.url, "path": "build"}})
        hub = Publisher(
            settings, DagArchiveStore(tmp_path / "volume"), Clone(settings.dags.git, server.credentials, tmp_path)
        )
        hub.poll()

    delivered = hub.store.latest_files("first")
    assert hub.notices("first") == []
    assert b'"shop-test"' in delivered["first/shop/daily.py"].data
    assert delivered["first/shop/podyard-image"].data.decode() == f"r.invalid/first-shop:pr-7@{DIGEST}\n"
    assert (
        "--push --tag r.invalid/first-shop:pr-7 --build-arg BASE_IMAGE=base:1"
        in (repository / "docker.log").read_text()
    )

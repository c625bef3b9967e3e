"""The real `helm template`, as objects. Rendering is slow under emulation, so each set of values renders once."""

import configparser
import json
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import yaml

from tools.stack.shell import ROOT
from tools.stack.tools import program

CHART = ROOT / "charts" / "podyard"


class Refused(Exception):
    pass


def render_text(values, helm="helm", release="yard", namespace="control", chart=CHART, options=()):
    command = [program(helm), "template", release, chart, "--namespace", namespace, "--values", "-", *options]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=1200)
    if done.returncode:
        raise Refused(done.stderr)
    return done.stdout


class Release:
    def __init__(self, text):
        self.text = text
        self.objects = [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]

    def all(self, *kinds):
        return [item for item in self.objects if item["kind"] in kinds]

    def one(self, kind, name):
        (found,) = [item for item in self.all(kind) if item["metadata"]["name"] == name]
        return found

    def pods(self):
        """Every pod template, by its workload's name; a team's task pod by `<team>.yaml`."""
        workloads = {
            item["metadata"]["name"]: item["spec"].get("jobTemplate", item)["spec"]["template"]
            for item in self.all("Deployment", "StatefulSet", "Job", "CronJob")
        }
        return workloads | self.task_pods()

    def task_pods(self):
        maps = [item for item in self.all("ConfigMap") if "-task-pod-" in item["metadata"]["name"]]
        return {name: yaml.load(text, yaml.CSafeLoader) for item in maps for name, text in item["data"].items()}

    def task_options(self):
        """Airflow's options in the first team's task pod, as variables, whether from its file or its environment."""
        pod = self.task_pods()[min(self.task_pods())]
        file = configparser.ConfigParser()
        file.read_string(pod["metadata"]["annotations"]["podyard/airflow.cfg"])
        options = {
            f"AIRFLOW__{section}__{key}".upper(): file[section][key] for section in file for key in file[section]
        }
        variables = environment(pod).items()
        return options | {name: value.replace("$$", "$") for name, value in variables if name.startswith("AIRFLOW__")}


@cache
def _render(values_json):
    return Release(render_text(json.loads(values_json)))


def render(**values):
    return _render(json.dumps(values, sort_keys=True))


def render_together(*value_sets):
    """Renders each set of values as a subchart of one chart, because starting Helm is most of the cost of a render."""
    by_alias = {f"case{number}": values for number, values in enumerate(value_sets)}
    dependencies = [{"name": "podyard", "version": ">=0.0.0-0", "alias": alias} for alias in by_alias]
    parent = {"apiVersion": "v2", "name": "cases", "version": "0.0.0", "dependencies": dependencies}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(CHART, Path(folder, "charts/podyard"))
        Path(folder, "Chart.yaml").write_text(json.dumps(parent))
        documents = re.split(r"(?m)^(?=---\n# Source: )", render_text(by_alias, chart=folder))
    return [
        Release("".join(each for each in documents if each.startswith(f"---\n# Source: cases/charts/{alias}/")))
        for alias in by_alias
    ]


def containers(pod):
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def environment(pod):
    return {entry["name"]: entry.get("value", entry.get("valueFrom")) for entry in pod["spec"]["containers"][0]["env"]}

"""The real `helm template`, as objects. Rendering is slow under emulation, so each set of values renders once."""

import json
import subprocess
from functools import cache

import yaml

from tests.stack.shell import ROOT
from tests.stack.tools import program

CHART = ROOT / "charts" / "podyard"


class Refused(Exception):
    pass


def render_text(values, helm="helm", release="yard", namespace="control"):
    command = [program(helm), "template", release, CHART, "--namespace", namespace, "--values", "-"]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=200)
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
        (tasks,) = [item["data"] for item in self.all("ConfigMap") if item["metadata"]["name"].endswith("-scheduler")]
        return workloads | {name: yaml.safe_load(text) for name, text in tasks.items()}

    def task_options(self):
        """The variables that task pods and runners take from their team's ConfigMap."""
        first, *others = [item["data"] for item in self.all("ConfigMap") if item["metadata"]["name"] == "podyard-task"]
        assert all(other == first for other in others)
        return first


@cache
def _render(values_json):
    return Release(render_text(json.loads(values_json)))


def render(**values):
    return _render(json.dumps(values, sort_keys=True))


def containers(pod):
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def environment(pod):
    return {entry["name"]: entry.get("value", entry.get("valueFrom")) for entry in pod["spec"]["containers"][0]["env"]}

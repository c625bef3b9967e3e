"""Argo CD's cycle as its manual gives it: render with `helm template`, apply on the server, prune, wait for health."""

import json

import yaml


def objects_of(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def _name(item):
    return item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]


def sync(release, tracked):
    """Takes the objects of the last sync, and returns this one's."""
    wanted = objects_of(release.run_helm("template", "--include-crds"))
    release.cluster.apply(*wanted)
    names = set(map(_name, wanted))
    pruned = [
        each
        for each in tracked
        if _name(each) not in names
        and "Prune=false" not in each["metadata"].get("annotations", {}).get("argocd.argoproj.io/sync-options", "")
    ]
    if pruned:
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": pruned})
        release.kubectl("delete", "--wait=false", "-f", "-", input=listing)
    release.wait_until_healthy()
    return wanted

"""Where the demo cannot run, it says why before it builds anything."""

import json
import os
import sys

import pytest

from tools.stack import cluster
from tools.stack.shell import StackError, run


def test_without_root_the_embedded_cluster_points_to_context(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(StackError, match=r"needs root.*CONTEXT="):
        cluster.Embedded().check()


def test_off_linux_the_embedded_cluster_points_to_context(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(StackError, match=r"needs Linux.*CONTEXT="):
        cluster.Embedded().check()


@pytest.fixture
def users_kubeconfig(tmp_path, monkeypatch):
    production = {"name": "production", "cluster": {"server": "https://127.0.0.1:1"}}
    context = {"name": "production", "context": {"cluster": "production"}}
    config = {"current-context": "production", "clusters": [production], "contexts": [context]}
    (file := tmp_path / "config").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(file))
    monkeypatch.delenv("CONTEXT", raising=False)
    return str(file)


def test_with_no_context_the_users_kubeconfig_is_not_read(users_kubeconfig):
    assert cluster.chosen().environment["KUBECONFIG"] != users_kubeconfig


def test_a_misspelt_context_does_not_fall_back_on_the_current_one(users_kubeconfig):
    with pytest.raises(StackError, match="stagign"):
        cluster.External("stagign", "registry.example").check()


def test_a_context_that_is_not_kinds_needs_a_registry():
    with pytest.raises(StackError, match="give REGISTRY="):
        cluster.External("staging").check()


def test_a_command_that_hangs_ends_at_its_deadline():
    with pytest.raises(StackError, match="`sleep 600` took over 0 s"):
        run("sleep", 600, timeout=0.1)

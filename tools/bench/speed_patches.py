"""Turns Podyard's speed patches off, one at a time, for `tasks.py`. The product itself has no switch for them."""

from dataclasses import dataclass
from pathlib import Path

NAME = "bench-site"
POD_PATCH = {
    "spec": {
        "containers": [
            {
                "name": "base",
                "env": [{"name": "PYTHONPATH", "value": f"/{NAME}"}],
                "volumeMounts": [{"name": NAME, "mountPath": f"/{NAME}"}],
            }
        ],
        "volumes": [{"name": NAME, "configMap": {"name": NAME}}],
    }
}
VALUES = {"patches": {"scheduler": POD_PATCH, "task": POD_PATCH}}


@dataclass(frozen=True)
class SpeedPatch:
    module: str
    component: str
    dag_id: str
    """The work that gains most from the patch."""


PATCHES = [
    SpeedPatch("scheduler_wakeup", "scheduler", "light_chain_5"),
    SpeedPatch("task_imports", "task", "python_chain_5"),
    SpeedPatch("preloading", "runner", "light_chain_5"),
    SpeedPatch("pod_manager", "runner", "stock_pod_chain_5"),
]


def publish(stack, team, disabled=""):
    """Pods that start from now on run without this module."""
    data = {"sitecustomize.py": Path(__file__).with_name("sitecustomize.py").read_text(), "disabled": disabled}
    places = [{"name": NAME, "namespace": name} for name in (stack.namespace, stack.team_namespace(team))]
    stack.cluster.apply(*({"apiVersion": "v1", "kind": "ConfigMap", "metadata": at, "data": data} for at in places))


def switch(stack, team, component, disabled=""):
    """Restarts the component with this module disabled, or with none, and checks that it took effect."""
    publish(stack, team, disabled)
    if component != "task":
        namespace = stack.namespace if component == "scheduler" else stack.team_namespace(team)
        deployment = [f"deployment/podyard-{component}", "-n", namespace]
        stack.kubectl("rollout", "restart", *deployment)
        stack.kubectl("rollout", "status", *deployment, "--timeout=240s")
    if component == "scheduler":
        seen = stack.execute("scheduler", "python", "-c", "import sitecustomize; print(sitecustomize.DISABLED)").strip()
    else:
        seen = stack.run_dag(f"disabled_in_{component}").xcom("ask")
    assert seen == disabled, f"the {component} runs without {seen!r}, not {disabled!r}"

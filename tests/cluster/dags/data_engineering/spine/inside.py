"""What a task can see and do from inside its pod."""

import os
import time
from pathlib import Path

from airflow.sdk import DAG, task

with DAG("spine_inside"):

    @task
    def look_around():
        import httpx

        from podyard import settings
        from podyard.hub_client import client
        from podyard.k8s import in_cluster

        install, kubernetes, hub = settings.current(), in_cluster.connect(), client.connect()
        control = f"/api/v1/namespaces/{install.namespace}"
        own = f"/api/v1/namespaces/{install.team_namespace('data_engineering')}"
        other = f"/api/v1/namespaces/{install.release}-analytics"
        pod = {"metadata": {"name": "x"}, "spec": {"containers": [{"name": "x", "image": "x"}]}}
        api_token = in_cluster.TokenFile(in_cluster.SERVICE_ACCOUNT / "token")
        mounted = [
            path for root in ("/etc/podyard", "/run/secrets") for path in Path(root).rglob("*") if path.is_file()
        ]
        return {
            "environment": dict(os.environ),
            "options": Path(os.environ["AIRFLOW_CONFIG"]).read_text(),
            "mounted": sorted({path.name for path in mounted}),
            "pod": kubernetes.get(f"{own}/pods/{os.uname().nodename}").json()["spec"] | {"containers": None},
            "root_is_read_only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
            "replies": {
                "read the keys": kubernetes.get(f"{control}/secrets/{install.release}-keys").status_code,
                "list its own secrets": kubernetes.get(f"{own}/secrets").status_code,
                "list the control plane's pods": kubernetes.get(f"{control}/pods").status_code,
                "make a pod in the control plane": kubernetes.post(f"{control}/pods?dryRun=All", json=pod).status_code,
                "make a pod for another team": kubernetes.post(f"{other}/pods?dryRun=All", json=pod).status_code,
                "make an unhardened pod": kubernetes.post(f"{own}/pods?dryRun=All", json=pod).status_code,
                "read another team's log": hub.get("/logs/analytics", params={"path": "x"}).status_code,
                "show the hub a wrong token": hub.get("/logs/analytics?path=x", auth=api_token).status_code,
                "show the hub no token": hub.get("/logs/analytics?path=x", auth=httpx.Auth()).status_code,
            },
        }

    look_around()

with DAG("spine_logs"):

    @task
    def talk():
        print("written at the start: Привет <b>not bold</b>")
        deadline = time.monotonic() + 400
        while not Path("/tmp/may-end").exists() and time.monotonic() < deadline:
            time.sleep(0.2)
        for number in range(299):
            print(f"line {number}")
        print("written at the end")

    talk()

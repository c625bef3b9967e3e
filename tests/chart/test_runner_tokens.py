from tests.chart.rendering import render

KUBELET_RENEWAL_SECONDS = 24 * 3600


def token_lifetimes(pod):
    sources = [source for volume in pod["spec"]["volumes"] for source in volume.get("projected", {}).get("sources", [])]
    tokens = [source["serviceAccountToken"] for source in sources if "serviceAccountToken" in source]
    return {token["path"]: token.get("expirationSeconds") for token in tokens}


def test_only_the_runners_tokens_outlast_the_longest_task():
    tokens = [{"path": "cloud"}, {"path": "brief", "expirationSeconds": 600}]
    volume = {"name": "own", "projected": {"sources": [{"serviceAccountToken": token} for token in tokens]}}
    release = render(policies={"maxTaskHours": 720}, tasks={"volumes": [volume]})
    pods = release.pods()
    runner = pods.pop("podyard-runner")
    lifetimes = token_lifetimes(runner)
    assert (lifetimes.pop("brief"), lifetimes.keys()) == (600, {"hub", "vault", "cloud"})
    assert min(lifetimes.values()) > runner["spec"]["terminationGracePeriodSeconds"] + KUBELET_RENEWAL_SECONDS
    assert {type(seconds) for seconds in lifetimes.values()} == {int}
    assert {token_lifetimes(pod).get("hub") for pod in pods.values()} == {None}

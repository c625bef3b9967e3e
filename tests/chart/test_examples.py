"""What of the examples tests/production does not install."""

import pytest
import yaml

from tests.chart.rendering import CHART, Refused, Release, render
from tools.stack.shell import run
from tools.stack.tools import program

EXAMPLES = CHART / "examples"


def rendered(application):
    source = application["source"]
    files = [f"--values={CHART.parents[1] / source['path'] / name}" for name in source["helm"]["valueFiles"]]
    namespace = application["destination"]["namespace"]
    return Release(run(program("helm"), "template", source["helm"]["releaseName"], CHART, "-n", namespace, *files))


def test_the_application_sets_environments_share_no_object_host_or_bucket_and_production_is_the_application():
    spec = yaml.safe_load((EXAMPLES / "argocd/applicationset.yaml").read_text())["spec"]
    applications = []
    for element in spec["generators"][0]["list"]["elements"]:
        text = yaml.safe_dump(spec["template"]["spec"])
        for name, value in element.items():
            text = text.replace(f"{{{{ .{name} }}}}", value)
        applications.append(yaml.safe_load(text))
    test, production = map(rendered, applications)

    def names(release):
        return {(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]) for each in release.objects}

    assert not names(test) & names(production)
    assert "example-airflow/prod" not in test.text
    assert [each.all("Ingress")[0]["spec"]["rules"][0]["host"] for each in (test, production)] == [
        "airflow-test.example.com",
        "airflow.example.com",
    ]
    assert rendered(yaml.safe_load((EXAMPLES / "argocd/application.yaml").read_text())["spec"]).text == production.text


def test_an_http_route_takes_its_host_and_path_from_the_base_url():
    url = {"config": {"api": {"base_url": "https://data.example:8443/airflow/"}}}
    (route,) = render(ingress={"kind": "HTTPRoute", "parentRefs": [{"name": "public"}]}, airflow=url).all("HTTPRoute")
    (rule,) = route["spec"]["rules"]
    assert (route["spec"]["hostnames"], rule["matches"][0]["path"]["value"]) == (["data.example"], "/airflow")
    assert (rule["backendRefs"][0]["name"], route["spec"]["parentRefs"][0]["name"]) == ("yard-api", "public")


def test_an_ingress_without_a_base_url_is_refused():
    with pytest.raises(Refused, match="base_url"):
        render(ingress={"kind": "Ingress"})

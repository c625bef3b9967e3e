import pytest

from podyard.compat import supervisor_comms


@pytest.mark.parametrize(
    ("variable", "outcome"),
    [("plain", "text"), ("absent", None), ("failing", "ConnectionError"), ("theirs", "PermissionError")],
)
def test_an_absent_variable_is_told_apart_from_a_failed_request(probes, variable, outcome):
    assert probes.xcoms["requests"][variable] == outcome


def test_a_connection_comes_as_airflows_json_form(probes):
    unset = dict.fromkeys(["schema", "login", "password", "port", "extra"])
    assert probes.xcoms["requests"]["connection"] == unset | {"conn_type": "ftp", "host": "bank"}


def test_there_is_no_supervisor_outside_a_task():
    assert not supervisor_comms.has_supervisor()

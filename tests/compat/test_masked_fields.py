"""tests/api_server/test_masked_values.py checks the same against what the API server shows."""

import json

from podyard.compat.masked_fields import as_shown


def test_a_secret_is_masked_by_the_name_of_its_variable_field_or_key():
    assert [as_shown(name, "value", "text") for name in ("db_password", "plain")] == ["***", "text"]
    assert as_shown("db", "password", "text") == "***"
    for field in ("value", "extra"):
        assert json.loads(as_shown("db", field, '{"a": [{"token": "t", "b": "c"}]}')) == {
            "a": [{"token": "***", "b": "c"}]
        }

import pytest

from tests.api_server import yard as yards


@pytest.fixture(scope="package")
def yard(tmp_path_factory):
    with yards.serve(tmp_path_factory.mktemp("teams")) as yard:
        yield yard

import pytest

from tests.api_server.server import serve


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("teams")) as server:
        yield server

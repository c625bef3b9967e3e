import pytest

from tests.api_server import marks
from tests.api_server.server import serve


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("teams"), marks.FILES) as server:
        yield server


@pytest.fixture(scope="package")
def marked(server):
    """Plants the marks, and gives the names of each team's marked objects."""
    marks.plant(server)
    return {team: marks.names(server, team) for team in marks.PREFIXES}

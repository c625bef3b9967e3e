import pytest

from podyard.hub_client import client
from tests.hub.conftest import Hub


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PODYARD_HUB_DATA", str(tmp_path_factory.mktemp("hub")))
        running = Hub()
        patch.setattr(client, "connect", running.connect)
        running.start()
        yield running
        running.stop()

import pytest

from podyard.hub.records import routes
from podyard.hub_client import client
from tests.hub.conftest import Hub


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PODYARD_HUB_DATA", str(tmp_path_factory.mktemp("hub")))
        running = Hub()
        running.app.include_router(routes.router)
        patch.setattr(client, "connect", running.connect)
        routes.store.cache_clear()
        running.start()
        yield running
        running.stop()
        routes.store.cache_clear()

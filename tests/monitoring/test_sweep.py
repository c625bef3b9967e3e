import uuid
from datetime import UTC, datetime

from podyard.api_server.monitoring.reconciler import _id_of
from podyard.compat.try_history import Try

QUEUED = datetime(2026, 1, 1, tzinfo=UTC)
FAILED = Try(uuid.uuid4(), "dag", "task", "run", -1, None, uuid.uuid4(), 1, "failed", "", QUEUED, None, QUEUED)


def test_an_alert_has_the_id_that_release_0_1_0_gave_it_so_an_upgrade_does_not_send_it_again():
    assert str(_id_of(FAILED)) == "925f688c-101b-5943-9218-a3428ac84f1b"


def test_iterations_that_were_never_queued_have_different_alerts():
    assert len({_id_of(FAILED._replace(queued=None, iteration=number)) for number in (1, 2)}) == 2

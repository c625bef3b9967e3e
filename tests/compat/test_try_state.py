import uuid

from airflow.models import TaskInstance

from podyard.compat.try_state import find_try


def test_a_try_that_airflow_has_replaced_keeps_its_host_and_has_no_state(metadata):
    first = metadata.add_task(state="failed", hostname="first-pod")["id"]
    assert find_try(first) == ("failed", "first-pod")
    with metadata.sessions.begin() as session:
        second = session.get(TaskInstance, first).prepare_db_for_next_try(session).id
    assert find_try(first) == (None, "first-pod")
    assert find_try(second).state == "failed"


def test_a_deleted_try_has_neither(metadata):
    assert find_try(uuid.uuid4()) == (None, None)

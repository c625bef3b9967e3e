TRIGGER = """
from podyard import metadata_db
from podyard.compat.manual_runs import trigger_run

trigger_run("plain", "by_doctor", {"port": 5432})
with metadata_db.connect() as database:
    result = database.execute("DELETE FROM dag_run WHERE run_id = 'by_doctor' RETURNING state, conf").fetchall()
"""


def test_a_run_is_queued_with_its_conf(migrated):
    assert migrated.run(TRIGGER) == [["queued", {"port": 5432}]]

"""tests/api_server/ checks the same look-ups through a running API server."""

LOOK_UPS = """
import asyncio, uuid
from podyard import metadata_db
from podyard.compat import ownership

with metadata_db.connect() as database:
    tries = [row[0] for row in database.execute("SELECT id FROM task_instance WHERE task_id = 'flaky'")]

async def look_up():
    owner = await ownership.dag_owner("plain")
    return {
        "names": {kind: ownership.teams_by_name(kind) for kind in ("dag", "pool", "connection", "variable")},
        "dags": [ownership.team_of_dag(name) for name in ("plain", "absent")],
        "workloads": [await ownership.workload(each) for each in (*tries, uuid.uuid4())],
        "owner": [owner.team, sorted(owner.tags), await ownership.dag_owner("absent")],
    }

result = asyncio.run(look_up())
"""


def test_objects_and_earlier_tries_belong_to_the_team_of_their_bundle(migrated):
    pools = {"default_pool": None, "default_pool_sales": "sales", "default_pool_risk": "risk", "db": "sales"}
    assert migrated.run(LOOK_UPS) == {
        "names": {"dag": {"plain": "sales", "looping": "sales"}, "pool": pools, "connection": {}, "variable": {}},
        "dags": ["sales", None],
        "workloads": [["sales", "plain"], ["sales", "plain"], None],
        "owner": ["sales", ["sales", "watched-by:risk"], None],
    }

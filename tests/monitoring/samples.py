import time

from podyard.monitoring.records import Profile, Record


def profile(rows=1000, nulls=0, **columns):
    types = columns or {"id": "int64", "amount": "decimal"}
    described = [
        {"name": name, "type": kind, "nulls": nulls if name == "amount" else 0} for name, kind in types.items()
    ]
    return Profile(table="warehouse/sales", rows=rows, columns=described)


def record(**fields):
    ids = {"dag_id": "dag", "task_id": "task", "run_id": "run", "try_number": 1}
    return Record(**ids | {"operator": "CsvLoader", "state": "success", "ended": time.time()} | fields)

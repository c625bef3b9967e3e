"""How `dags/` gets from git, or from an image, to the dag-processor and the tasks.

The hub builds each commit once and stores one immutable archive for each team. Airflow fetches those, so no task
waits for git or holds its credentials. Only `bundle` and `images` run inside Airflow.
"""

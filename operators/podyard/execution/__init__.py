"""Runs tasks: the executors, the runner, the task pod's program, the DAG bundle and the task log's upload."""

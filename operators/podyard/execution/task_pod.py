"""A task pod's program: Airflow's own, without the work on memory that a process so short-lived gains nothing from."""

import gc
import os
import sys

if __name__ == "__main__":
    gc.disable()
    # The task's process is a fork of this one, and would import the last two with its collector on.
    from airflow.sdk.execution_time.execute_workload import main  # isort: skip
    import airflow.dag_processing.dagbag
    import airflow.executors.base_executor  # noqa: F401

    gc.freeze()
    gc.enable()
    main()
    sys.stdout.flush()
    # Taking 1,600 modules apart would cost half a second.
    os._exit(0)

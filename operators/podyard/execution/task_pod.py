"""A task pod's program: Airflow's own, without the work on memory that a process so short-lived gains nothing from."""

import gc
import os
import sys

from podyard.execution.lean_imports import import_airflow

if __name__ == "__main__":
    gc.disable()
    import_airflow()
    from airflow.sdk.execution_time.execute_workload import main

    gc.freeze()
    gc.enable()
    main()
    sys.stdout.flush()
    # Taking 1,400 modules apart would cost half a second.
    os._exit(0)

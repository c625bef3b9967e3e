"""The `airflow` command, for the control plane's pods."""

import gc
import runpy
import sys

from podyard.execution import preload

if __name__ == "__main__":
    # Airflow's imports create many objects, which the default threshold would have scanned again and again.
    gc.set_threshold(50_000)
    if sys.argv[1] == "dag-processor":
        preload.for_parsing()
    elif sys.argv[1] == "scheduler":
        from podyard.compat import scheduler_wakeup

        scheduler_wakeup.install()
    runpy.run_module("airflow", run_name="__main__")

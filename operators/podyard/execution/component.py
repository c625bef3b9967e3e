"""The `airflow` command, for the control plane's pods."""

import gc
import sys

from podyard.execution import preload

if __name__ == "__main__":
    # Airflow's imports make many objects, and Python's own threshold would have them searched again and again.
    gc.set_threshold(50_000)
    from airflow.__main__ import main

    if sys.argv[1] == "dag-processor":
        from airflow.cli.commands import dag_processor_command

        from podyard.delivery.parsing import ParsingManager

        # Airflow has no setting for it.
        vars(dag_processor_command)["DagFileProcessorManager"] = ParsingManager
        preload.for_parsing()
    elif sys.argv[1] == "scheduler":
        from podyard.execution import light_sleep

        light_sleep.install()
    main()

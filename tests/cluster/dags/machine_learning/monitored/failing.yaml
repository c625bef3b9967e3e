# A DAG in YAML whose task fails, for tests/cluster/test_monitored_dag_kinds.py.
$schema: https://airflow.apache.org/schemas/dag/2026-10-30.json
dag_id: machine_learning__monitored__failing
tasks:
  - id: fails
    uses: airflow.providers.standard.operators.bash.BashOperator
    queue: runner
    with:
      bash_command: {$t: "echo __PROJECT_BASE__ {{ run_id }}; exit 3"}

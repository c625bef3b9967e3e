# A DAG in Airflow's YAML format, for tests/cluster/test_yaml_dags.py.
$schema: https://airflow.apache.org/schemas/dag/2026-10-30.json
dag_id: declared
tasks:
  - id: in_a_pod
    uses: airflow.providers.standard.operators.bash.BashOperator
    with: {bash_command: echo $AIRFLOW_CTX_TEAM on $HOSTNAME}
  - id: on_the_runner
    uses: airflow.providers.standard.operators.bash.BashOperator
    queue: runner
    with: {bash_command: echo $AIRFLOW_CTX_TEAM on $HOSTNAME}

# What the tests' install changes in the demo's (tests/stack/demo/values.yaml).
teams:
  - name: data_engineering
  - name: machine_learning
    triggerer: true
  - name: analytics
    pools: {warehouse: 2}

# dags/ with tests/cluster/dags/ on top, so that a changed DAG needs a push and no image.
dags:
  git:
    url: https://git.podyard-demo.svc/dags.git
    credentialsSecret: git-credentials
    pollSeconds: 2

airflow:
  config:
    # A push is parsed at once whatever this says; parsing again and again would only take the tests' CPU.
    dag_processor: {min_file_process_interval: 600}

# What a test environment changes in production.yaml. It has a namespace, and so Secrets, of its own.
environment: test

replicas: {api: 1, scheduler: 1}

dags:
  git: {ref: test}

bucket:
  url: s3://example-airflow/test

upkeep: {runDays: 14}

airflow:
  config:
    api: {base_url: "https://airflow-test.example.com"}

- id: podyard-check
  name: podyard check
  description: Parse every DAG with the cluster's policies, and report what would go wrong.
  # The project's own environment, because DAG files import what the Airflow image has.
  language: system
  entry: podyard check
  # A change to one file can break a reference in another, so the whole folder is checked.
  pass_filenames: false
  always_run: true

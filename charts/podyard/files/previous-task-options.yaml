# The options of 0.1.0's task pods, for templates/previous-task-options.yaml. They name that image's classes: do not edit.
core:
  hostname_callable: socket.gethostname
  load_examples: false
  might_contain_dag_callable: podyard.authoring.discovery.might_define_dag
  multi_team: true
  plugins_folder: /opt/podyard/plugins
  rerun_with_latest_version: true
  task_success_overtime: 180
  xcom_backend: podyard.secrets.xcom.SecretFreeXCom
dag_processor:
  dag_bundle_storage_path: /tmp/airflow/bundles
email:
  email_backend: podyard.secrets.mail.send
logging:
  colored_console_log: false
  logging_config_class: podyard.execution.task_logs.LOGGING
  min_length_masked_secret: 4
  namespace_levels: airflow.dag_processing.bundles.manager=WARNING
  secret_mask_adapter: podyard.secrets.masking.adapter
workers:
  execution_api_retries: 30
  execution_api_retry_wait_max: 10
  execution_api_timeout: 30
  max_failed_heartbeats: 90
  min_heartbeat_interval: 2
  secrets_backend: podyard.secrets.backend.PodyardBackend

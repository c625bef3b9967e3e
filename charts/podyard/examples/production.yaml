# A start for production. The Secrets that it names must exist in the release's namespace.
environment: prod

images:
  registry: registry.example.com/data
  tag: "2026.1"
  pullSecrets: [registry]

replicas: {api: 2, scheduler: 2}

teams:
  - name: data_engineering
    labels: {cost-centre: "4711"}
    alerts: {emails: [data-engineering@example.com]}
  - name: analytics
    pools: {warehouse: 4}
    alerts: {slackConnection: slack}

dags:
  git:
    url: https://git.example.com/data/pipelines.git
    credentialsSecret: git-credentials

database:
  existingSecret: metadata

networkPolicy:
  # That database's address.
  closedToTasks: [192.0.2.10/32]

# For task logs and the nightly backups.
bucket:
  url: s3://example-airflow/prod
  region: eu-north-1
  credentialsSecret: bucket

ingress:
  kind: Ingress
  tlsSecret: airflow-tls

secrets:
  vault:
    url: https://vault.example.com:8200

login:
  oidc:
    issuer: https://id.example.com/realms/staff
    clientId: airflow
    existingSecret: airflow-oidc
    teamGroups: airflow-{team}-{role}
    groups: {platform: [Admin]}

policies:
  allowedRegistries: [registry.example.com/mirror]

monitoring:
  metrics: true
  canary: true
  prometheusOperator: true
  # What your Prometheus selects ServiceMonitors and rules by.
  labels: {release: kube-prometheus-stack}
  runbookUrl: https://git.example.com/platform/podyard/blob/main/docs/runbooks.md
  jsonLogs: true

airflow:
  config:
    # The Ingress serves it, alerts link to it, and the OIDC provider sends people back to it.
    api: {base_url: "https://airflow.example.com"}

# Made by `make generate` from operators/podyard/settings/ and install/values.py.

# Selects each project's settings in its `config.yml`.
environment: dev

images:
  # What you gave `make images` as REGISTRY. Every image of the install is `<registry>/podyard-<name>:<tag>`.
  registry: localhost
  # What you gave it as TAG.
  tag: 0.2.0
  # A whole reference in place of one image's, such as a digest or your own build of `airflow`.
  overrides: {}
  pullPolicy: IfNotPresent
  # Secrets in the release's namespace. They are copied to each team's that has none of that name.
  pullSecrets: []

# Each team gets a folder in `dags/`, an executor, a namespace and an identity.
teams: [{name: data_engineering}]
  # Each one takes:
  #   # The team's folder in `dags/`, and so a Python package name.
  #   name: <required>
  #   # An existing namespace that this team has to itself. Empty: the chart makes `<release>-<name>`.
  #   namespace: ''
  #   # The cloud identity of the team's pods, such as `iam.gke.io/gcp-service-account`.
  #   serviceAccountAnnotations: {}
  #   # For all of the team's pods, such as a cost centre.
  #   labels: {}
  #   # Where the team's quota differs from `policies.quota`.
  #   quota: {}
  #   # The team's pools and their slots. A pool's name is unique across teams.
  #   pools: {}
  #   # Run a triggerer for the team's deferrable operators. It runs in the control plane, beside the database.
  #   triggerer: false
  #   secrets:
  #     # A Secret in the team's namespace, with `role-id` and `secret-id`, `token`, or `google-key.json`.
  #     credentialsSecret: ''
  #     # A Google project that holds this team's secrets alone.
  #     googleProject: ''
  #     # A Google service account to read secrets as.
  #     googleImpersonate: ''
  #   alerts:
  #     # A connection of the team whose password is a Slack webhook's URL. Empty: no Slack alerts.
  #     slackConnection: ''
  #     # Who is mailed when a task has failed for good.
  #     emails: []
  #     # The team's connection that sends those mails.
  #     smtpConnection: smtp_default

tasks:
  # How many tasks of one team run in pods of their own at a time.
  podsAtOnce: 32
  # A task picks one with `executor_config={"size": "large"}`; else it is `small`.
  sizes:
    small: {limits: {memory: 2Gi}, requests: {cpu: 100m, memory: 384Mi}}
    large: {limits: {memory: 8Gi}, requests: {cpu: '2', memory: 8Gi}}
    gpu: {limits: {memory: 8Gi, nvidia.com/gpu: 1}, requests: {cpu: '2', memory: 8Gi}, tolerations: [{key: nvidia.com/gpu, operator: Exists}]}
  # Containers that run first in every task pod, operator pod and runner.
  initContainers: []
  # Containers that run beside each of those, and are stopped when its work ends.
  sidecars: []
  # Volumes for those containers.
  volumes: []
  runner:
    # Each team's warm process, for tasks that only launch or wait, and for those with `queue="runner"`.
    enabled: true
    replicas: 1
    # Tasks at once in each replica. They share its memory, which is `resources.runner`.
    slots: 32

policies:
  # Of one DAG. Like each limit here, it beats a DAG's higher value.
  maxActiveRuns: 16
  # The ceiling on `execution_timeout`, and the timeout of a task that sets none.
  maxTaskHours: 24
  # For a task that sets none, outside `make_pipeline`.
  defaultRetries: 0
  # Each DAG needs a tag that begins with each of these, such as `tier:`.
  requiredTags: []
  # By class name, subclasses included.
  forbiddenOperators: [DockerOperator]
  # The first that matches a task sets its pool and queue.
  routes: []
    # Each one takes:
    #   # The name of an operator's class, or of a class that it extends.
    #   operator: <required>
    #   # Empty: every team.
    #   team: ''
    #   pool: ''
    #   # `runner` or `pod` also says where the task runs.
    #   queue: ''
  # Added to the priority of a backfill's tasks, so that scheduled runs go first.
  backfillPriority: -10000
  # Where a team's pods may take images from, besides `images`, such as `registry.example/data`. Empty: anywhere.
  allowedRegistries: []
  # Each team's ResourceQuota. Leave room for the pods that its running tasks launch.
  quota: {pods: 100, requests.cpu: 32, requests.memory: 128Gi}

dags:
  git:
    # `https://…`, `ssh://…` or `git@host:path`, with no password. Empty: the DAGs baked into the Airflow image.
    url: ''
    # A branch, a tag, a full `refs/…` name or a full commit id.
    ref: main
    # The folder in the repository that holds the teams' folders; `.` for its top.
    path: dags
    # A Secret with `username`, `password` and `ca.crt` for HTTPS, or `ssh-privatekey` and `known_hosts` for SSH.
    credentialsSecret: ''
    # How often the hub asks whether the ref has moved.
    pollSeconds: 5
  # The folders at the top of `dags/` that every team gets. With a single team, all other folders are shared.
  shared: [shared]
  # The most that one team's folder, and the shared code, may each hold.
  maxSizeMb: 64

pipelines:
  # Of schedules and intervals, where a project's `config.yml` names none.
  timezone: UTC
  # Of each task that `make_pipeline` builds, where neither the project nor the task says.
  retries: 2
  # Whom Google operators impersonate in a project that has a `project_id`. Empty: nobody.
  serviceAccount: 'project-service-account@{project_id}.iam.gserviceaccount.com'
  # Python packages that you have added to the Airflow image, so that `podyard check` knows of them.
  basePackages: []

secrets:
  vault:
    # Turns Vault on, such as `https://vault.example.com:8200`.
    url: ''
    # A private certificate authority, as PEM text.
    caCert: ''
    namespace: ''
    auth: kubernetes
    # Empty: the name of the method.
    authMount: ''
    mount: secret
    kvVersion: 2
    connectionsPath: connections
    variablesPath: variables
  google:
    # Turns Google Secret Manager on. Holds the shared secrets, and those of teams without a project.
    project: ''
    endpoint: secretmanager.googleapis.com
    iamEndpoint: iamcredentials.googleapis.com
    connectionsPrefix: airflow-connections
    variablesPrefix: airflow-variables
  # The store asked first when both are on. Airflow's database is always last.
  first: vault
  # How long a task remembers a value, or that there was none.
  cacheSeconds: 30
  # How long a look-up waits for a store that is sealed, down or busy.
  retrySeconds: 60

login:
  # Without it, people log in with a password.
  oidc:
    # Turns OIDC on, in place of the password form, such as `https://id.example.com/realms/staff`.
    issuer: ''
    clientId: ''
    # A Secret in the release's namespace, with the key `client-secret`.
    existingSecret: ''
    # Beside `openid`. Some providers send groups only with the scope `groups`.
    scopes: [profile, email]
    groupsClaim: groups
    # Each group's roles: `Admin`, `<team>:viewer`, `<team>:editor` or `<team>:operator`.
    groups: {}
    # The group for each team's each role, such as `airflow-{team}-{role}`.
    teamGroups: ''

monitoring:
  # How long the hub keeps each try's record.
  historyDays: 90
  # Serve Prometheus metrics, with no login, at `<release>-metrics:9090`.
  metrics: false
  # Run each team's canary DAG, which tries its runner and its secret store, every five minutes.
  canary: false
  # Add a ServiceMonitor, alert rules and a Grafana dashboard. Needs `metrics` and `runbookUrl`.
  prometheusOperator: false
  # By which your Prometheus selects the ServiceMonitor and the rules.
  labels: {}
  # Where those on call can read docs/runbooks.md.
  runbookUrl: ''
  # Send each failed try's exception, masked, to Sentry.
  sentryDsn: ''
  # Pods log JSON lines, their tasks' logs included, for a collector such as Fluentd.
  jsonLogs: false

# Where the hub moves task logs and puts backups.
bucket:
  # `s3://bucket/prefix` or `gs://bucket/prefix`, for this release alone. Empty: all stays on the hub's volume.
  url: ''
  # For an S3 server of your own, such as `https://s3.example.com`.
  endpoint: ''
  region: ''
  # A Secret with `access-key` and `secret-key`, or `google-key.json`. Empty: the hub's cloud identity.
  credentialsSecret: ''

upkeep:
  # When to back up, and then to remove what is old. Cron, in UTC.
  schedule: 17 2 * * *
  # How many scheduled backups to keep. 0: make none.
  backups: 7
  # age or SSH public keys that open a backup, besides the install's own `backup-key`.
  backupRecipients: []
  # How long to keep finished runs, their logs and their DAG versions. 0: for ever.
  runDays: 90
  # How long to keep a finished pod that its task did not remove.
  podHours: 24

database:
  # A Secret with your own PostgreSQL's URL, and as `direct-uri` one past any pooler. Empty: the chart runs one.
  existingSecret: ''
  existingSecretKey: uri
  # For the bundled PostgreSQL. It outlives the release.
  volume:
    size: 10Gi
    # Empty: the cluster's default.
    storageClass: ''

# The Secret with the Fernet key, signing keys and passwords. Missing ones are made. Empty: `<release>-keys`.
keysSecret: ''

hub:
  # For task logs and DAG versions. It outlives the release.
  volume:
    size: 10Gi
    # Empty: the cluster's default.
    storageClass: ''
  # The cloud identity with which it reaches `bucket`.
  serviceAccountAnnotations: {}

ingress:
  # Its host and path are those of `airflow.config.api.base_url`. Empty: none.
  kind: ''
  annotations: {}
  className: ''
  # Of an Ingress. A Gateway has its own certificate.
  tlsSecret: ''
  # Of an HTTPRoute, such as `[{name: public, namespace: gateways}]`.
  parentRefs: []

networkPolicy:
  # Each pod takes connections only from those that need it.
  enabled: true
  # IPv4 or IPv6 ranges outside the cluster that no team's pod may reach, such as your own PostgreSQL's.
  closedToTasks: []

# Certificate authorities, as PEM text, that Podyard's images trust beside the public ones.
privateCa: ''

airflow:
  # Any Airflow option, as `{section: {key: value}}`. Task pods get these too, so put no secret here.
  config: {}

# Two or more are spread over nodes and zones, and get a disruption budget.
replicas: {api: 1, scheduler: 1}

# No CPU limits: throttling leaves cores idle, and only makes tasks late.
resources:
  api: {limits: {memory: 2Gi}, requests: {cpu: 100m, memory: 512Mi}}
  scheduler: {limits: {memory: 2Gi}, requests: {cpu: 100m, memory: 512Mi}}
  dag-processor: {limits: {memory: 2Gi}, requests: {cpu: 100m, memory: 512Mi}}
  triggerer: {limits: {memory: 1Gi}, requests: {cpu: 50m, memory: 384Mi}}
  runner: {limits: {memory: 4Gi}, requests: {cpu: 100m, memory: 512Mi}}
  hub: {limits: {memory: 1Gi}, requests: {cpu: 50m, memory: 128Mi}}
  postgres: {limits: {memory: 1Gi}, requests: {cpu: 50m, memory: 256Mi}}
  setup: {limits: {memory: 2Gi}, requests: {cpu: 50m, memory: 256Mi}}
  upkeep: {limits: {memory: 2Gi}, requests: {cpu: 50m, memory: 256Mi}}

# The one escape hatch: part of a pod template, merged into `all` pods, `task` pods (runners too) or a component's.
# Maps merge, list items with one name merge, and other items are added. The main container is `base`:
# `{scheduler: {spec: {nodeSelector: {pool: core}, containers: [{name: base, env: [{name: TZ, value: UTC}]}]}}}`
patches: {}

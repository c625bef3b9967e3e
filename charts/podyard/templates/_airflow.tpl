{{/* The parts that Airflow's pods are made of. Each is a patch for `podyard.pod`. */}}

{{/* What `podyard.settings` reads. `$$` keeps Kubernetes from expanding anything in a value. */}}
{{- define "podyard.settings" -}}
{{- $settings := include "podyard.sharedValues" . | fromYaml }}
{{- $settings = merge $settings (dict "release" .Release.Name "namespace" .Release.Namespace) -}}
spec:
  containers:
    - name: base
      env:
        - {name: PODYARD_SETTINGS, value: {{ toJson $settings | replace "$" "$$" | toJson }}}
        {{- include "podyard.caEnv" . | nindent 8 }}
{{- end }}

{{/* Read by the images' entry point, `with-ca`. */}}
{{- define "podyard.caEnv" -}}
{{ with .Values.privateCa }}- {name: PODYARD_CA, value: {{ toJson . }}}{{ end }}
{{- end }}

{{- define "podyard.sharedValues" -}}
{{ pick .Values "environment" "images" "teams" "tasks" "policies" "dags" "pipelines" "secrets" "login" "monitoring" "bucket" "upkeep" | toYaml }}
{{- end }}

{{/* Airflow's options from some sections of files/airflow.yaml, as a map of variables: (list $ section…). */}}
{{- define "podyard.config" -}}
{{- $root := first . }}
{{- $file := $root.Files.Get "files/airflow.yaml" | fromYaml }}
{{- $executors := list "podyard.execution.no_team.NoTeamExecutor" }}
{{- $tasks := $root.Values.tasks }}
{{- $teamExecutors := "KubernetesExecutor:podyard.execution.pod_executor.PodExecutor" }}
{{- if $tasks.runner.enabled }}
  {{- $teamExecutors = print $teamExecutors ",runner:podyard.execution.runner_executor.RunnerExecutor" }}
{{- end }}
{{- $bundles := list }}
{{- range $root.Values.teams }}
  {{- $executors = append $executors (printf "%s=%s" .name $teamExecutors) }}
  {{- $bundles = append $bundles (dict "name" .name "team_name" .name "classpath" "podyard.delivery.bundle.HubBundle" "kwargs" dict) }}
{{- end }}
{{- $subPath := (include "podyard.url" $root | urlParse).path }}
{{- $api := printf "http://%s-api.%s.svc:8080%s/execution/" $root.Release.Name $root.Release.Namespace $subPath }}
{{- $config := dict "core" (dict "executor" (join ";" $executors) "execution_api_server_url" $api) }}
{{- /* Airflow's own limit is one for all teams, so it must not bind before theirs do. */}}
{{- $_ := set $config.core "parallelism" (mul (len $root.Values.teams) (add $tasks.podsAtOnce (mul $tasks.runner.replicas $tasks.runner.slots))) }}
{{- $_ := set $config.core "default_task_retries" $root.Values.policies.defaultRetries }}
{{- $_ := set $config "dag_processor" (dict "dag_bundle_config_list" (toJson $bundles)) }}
{{- if and (has "controlPlane" (rest .)) (hasPrefix "https:" (include "podyard.url" $root)) }}{{ $_ := set $config "fab" (dict "cookie_secure" true) }}{{ end }}
{{- $sections := prepend (rest .) "everywhere" }}
{{- if and (has "controlPlane" $sections) $root.Values.database.existingSecret }}{{ $sections = append $sections "ownDatabase" }}{{ end }}
{{- range $sections }}{{ include "podyard.patch" (list $config (get $file .)) }}{{ end }}
{{- include "podyard.patch" (list $config (deepCopy $root.Values.airflow.config)) -}}
# With no file to read, Airflow would write one at each start.
AIRFLOW_CONFIG: /dev/null
{{- include "podyard.options" (list "" $config) }}
{{- end }}

{{/* Those options, and the token for the hub: (list $ section…). */}}
{{- define "podyard.airflow" -}}
{{- $config := include "podyard.config" . -}}
{{- $isTask := has "task" (rest .) -}}
{{- if $isTask }}
metadata:
  annotations: {podyard/config: {{ sha256sum $config | trunc 12 | quote }}}
{{- end }}
spec:
  containers:
    - name: base
      {{- if $isTask }}
      # Kubernetes goes over each variable at each of a pod's changes, and there are many task pods.
      envFrom: [{configMapRef: {name: podyard-task}}]
      {{- else }}
      env: {{- include "podyard.env" $config | indent 8 }}
      {{- end }}
      volumeMounts:
        - {name: identity, mountPath: /var/run/secrets/podyard, readOnly: true}
  volumes:
    - name: identity
      projected:
        sources:
          - serviceAccountToken: {audience: podyard-hub, path: hub}
{{- end }}

{{- define "podyard.options" -}}
{{- $prefix := first . }}
{{- range $section, $options := last . }}
{{- range $key, $value := $options }}
{{ printf "AIRFLOW__%s%s__%s" $prefix $section $key | replace "." "_" | upper | quote }}: {{ ternary $value (toJson $value) (kindIs "string" $value) | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{- define "podyard.env" -}}
{{- range $name, $value := fromYaml . }}
- {name: {{ quote $name }}, value: {{ replace "$" "$$" $value | toJson }}}
{{- end }}
{{- end }}

{{- define "podyard.databaseEnv" -}}
{{- with .Values.database.existingSecret -}}
- name: AIRFLOW__DATABASE__SQL_ALCHEMY_CONN
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.database.existingSecretKey }}}}
{{- else -}}
- name: AIRFLOW__DATABASE__SQL_ALCHEMY_CONN
  value: postgresql://airflow@{{ .Release.Name }}-postgres.{{ .Release.Namespace }}.svc/airflow
{{- end }}
{{- end }}

{{/* (list $ VARIABLE key) */}}
{{- define "podyard.keyEnv" -}}
- name: {{ index . 1 }}
  valueFrom: {secretKeyRef: {name: {{ include "podyard.keysSecret" (first .) | quote }}, key: {{ last . }}}}
{{- end }}

{{- define "podyard.databaseLogin" -}}
{{ include "podyard.databaseEnv" . }}
{{- if not .Values.database.existingSecret }}
{{ include "podyard.keyEnv" (list . "PGPASSWORD" "postgres-password") }}
{{- end }}
{{- end }}

{{/* The database, the Fernet key, and an init container that waits for the setup Job. */}}
{{- define "podyard.database" -}}
{{- $root := first . -}}
spec:
  initContainers:
    - name: wait-for-schema
      {{- include "podyard.container" . | nindent 6 }}
      args: [python, -m, podyard.install.wait{{ range $root.Values.teams }}, {{ quote .name }}{{ end }}]
      env:
        {{- include "podyard.databaseLogin" $root | nindent 8 }}
        {{- include "podyard.caEnv" $root | nindent 8 }}
  containers:
    - name: base
      env:
        {{- include "podyard.databaseLogin" $root | nindent 8 }}
        {{- include "podyard.keyEnv" (list $root "AIRFLOW__CORE__FERNET_KEY" "fernet-key") | nindent 8 }}
{{- end }}

{{/* A whole control-plane pod that runs Airflow: (list $ component part…). */}}
{{- define "podyard.airflowPod" -}}
{{- $root := first . }}
{{- $parts := list (include "podyard.settings" $root) (include "podyard.airflow" (list $root "controlPlane")) (include "podyard.database" (slice . 0 2)) }}
{{- include "podyard.pod" (concat (slice . 0 2) $parts (slice . 2)) }}
{{- end }}

{{/* Airflow's own check starts all of Airflow. This one asks the database for the job's heartbeat. */}}
{{- define "podyard.heartbeatProbes" -}}
startupProbe:
  exec: {command: [with-ca, python, -m, podyard.install.alive]}
  initialDelaySeconds: 5
  periodSeconds: 5
  timeoutSeconds: 30
  failureThreshold: 120
livenessProbe:
  exec: {command: [with-ca, python, -m, podyard.install.alive]}
  periodSeconds: 60
  timeoutSeconds: 30
{{- end }}

{{- define "podyard.httpProbes" -}}
startupProbe: {httpGet: {path: {{ . }}, port: 8080}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 600}
readinessProbe: {httpGet: {path: {{ . }}, port: 8080}, periodSeconds: 10, timeoutSeconds: 10}
livenessProbe: {httpGet: {path: {{ . }}, port: 8080}, periodSeconds: 30, timeoutSeconds: 30}
{{- end }}

{{/* What a team's process needs to reach its secret stores: (list $ team). */}}
{{- define "podyard.teamIdentity" -}}
{{- $team := last . -}}
metadata:
  labels: {{ merge (dict "podyard/team" $team.name "podyard/environment" (first .).Values.environment) ($team.labels | default dict) | toJson }}
spec:
  containers:
    - name: base
      env:
        - {name: PODYARD_TEAM, value: {{ quote $team.name }}}
        - {name: PODYARD_MEMORY_LIMIT_MI, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
      {{- with dig "secrets" "credentialsSecret" "" $team }}
      volumeMounts:
        - {name: credentials, mountPath: /etc/podyard/credentials, readOnly: true}
      {{- end }}
  volumes:
    - name: identity
      projected:
        sources:
          - serviceAccountToken: {audience: vault, path: vault}
    {{- with dig "secrets" "credentialsSecret" "" $team }}
    - {name: credentials, secret: {secretName: {{ quote . }}}}
    {{- end }}
{{- end }}

{{/* A whole pod that runs a team's tasks: (list $ team component part…). It holds no key of the control plane. */}}
{{- define "podyard.taskPod" -}}
{{- $root := first . }}
{{- $account := "spec: {serviceAccountName: podyard-task, automountServiceAccountToken: true}" }}
{{- $parts := list (include "podyard.settings" $root) (include "podyard.airflow" (list $root "team" "task")) (include "podyard.teamIdentity" (slice . 0 2)) $account }}
{{- include "podyard.pod" (concat (list $root (index . 2)) $parts (slice . 3)) }}
{{- end }}

{{/* The parts that Airflow's pods are made of. Each is a patch for `podyard.pod`. */}}

{{/*
The settings that a component reads, and no others, so that a changed value restarts only its readers:
(list $ component teams). `$$` keeps Kubernetes from expanding anything in a value.
*/}}
{{- define "podyard.settings" -}}
{{- $root := first . }}
{{- $component := index . 1 }}
{{- $settings := pick $root.Values "environment" "images" "tasks" "policies" "dags" "pipelines" "secrets" "login" "monitoring" "bucket" "upkeep" }}
{{- $_ := set $settings "teams" (last .) }}
{{- $scope := get ($root.Files.Get "files/scopes.yaml" | fromYaml) $component }}
{{- if $scope }}
  {{- $all := $settings }}
  {{- $settings = dict }}
  {{- include "podyard.select" (list $settings $all $scope) }}
{{- end }}
{{- $settings = merge $settings (dict "release" $root.Release.Name "namespace" $root.Release.Namespace) -}}
spec:
  containers:
    - name: base
      env:
        - {name: PODYARD_SETTINGS, value: {{ toJson $settings | replace "$" "$$" | toJson }}}
        {{- if $scope }}
        - {name: PODYARD_SETTINGS_SCOPE, value: {{ $component }}}
        {{- end }}
        {{- include "podyard.caEnv" $root | nindent 8 }}
{{- end }}

{{/* Copies the keys that a scope names into a map: (list target source scope). Prints nothing. */}}
{{- define "podyard.select" -}}
{{- $target := first . }}
{{- $source := index . 1 }}
{{- range $key, $scope := last . }}
  {{- if hasKey $source $key }}
    {{- $value := get $source $key }}
    {{- if and (kindIs "map" $scope) (kindIs "slice" $value) }}
      {{- $items := list }}
      {{- range $value }}
        {{- $items = append $items dict }}
        {{- include "podyard.select" (list (last $items) . $scope) }}
      {{- end }}
      {{- $value = $items }}
    {{- else if kindIs "map" $scope }}
      {{- $value = dict }}
      {{- include "podyard.select" (list $value (get $source $key) $scope) }}
    {{- end }}
    {{- $_ := set $target $key $value }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Read by the images' entry point, `with-ca`. */}}
{{- define "podyard.caEnv" -}}
{{ with .Values.privateCa }}- {name: PODYARD_CA, value: {{ toJson . }}}{{ end }}
{{- end }}

{{- define "podyard.executionApi" -}}
http://{{ .Release.Name }}-api.{{ .Release.Namespace }}.svc:8080{{ (include "podyard.url" . | urlParse).path }}/execution/
{{- end }}

{{/* The options that the chart sets for a component, as JSON, by section: (list $ component teams). */}}
{{- define "podyard.config" -}}
{{- $root := first . }}
{{- $component := index . 1 }}
{{- $executors := list "podyard.execution.rejecting_executor.NoTeamExecutor" }}
{{- $tasks := $root.Values.tasks }}
{{- $teamExecutors := "KubernetesExecutor:podyard.execution.pod_executor.PodExecutor" }}
{{- if $tasks.runner.enabled }}
  {{- $teamExecutors = print $teamExecutors ",runner:podyard.execution.runner_executor.RunnerExecutor" }}
{{- end }}
{{- $bundles := list }}
{{- range last . }}
  {{- $executors = append $executors (printf "%s=%s" .name $teamExecutors) }}
  {{- $bundles = append $bundles (dict "name" .name "team_name" .name "classpath" "podyard.execution.dag_bundle.HubBundle" "kwargs" dict) }}
{{- end }}
{{- $core := dict "executor" (join ";" $executors) "execution_api_server_url" (include "podyard.executionApi" $root) }}
{{- $config := dict "core" $core "dag_processor" (dict "dag_bundle_config_list" (toJson $bundles)) }}
{{- if eq $component "scheduler" }}
  {{- /* Airflow's own limit is one for all teams, so it must not bind before theirs do. */}}
  {{- $_ := set $core "parallelism" (mul (len (last .)) (add $tasks.podsAtOnce (mul $tasks.runner.replicas $tasks.runner.slots))) }}
{{- end }}
{{- if has $component (list "dag-processor" "triggerer" "runner" "task") }}
  {{- $_ := set $core "default_task_retries" $root.Values.policies.defaultRetries }}
{{- end }}
{{- $sections := list "team" "task" }}
{{- if not (has $component (list "runner" "task")) }}
  {{- $sections = compact (list "controlPlane" (ternary "team" "" (eq $component "triggerer")) (ternary "" "ownDatabase" (empty $root.Values.database.existingSecret))) }}
  {{- if hasPrefix "https:" (include "podyard.url" $root) }}{{ $_ := set $config "fab" (dict "cookie_secure" true) }}{{ end }}
{{- end }}
{{- $file := $root.Files.Get "files/airflow.yaml" | fromYaml }}
{{- range prepend $sections "everywhere" }}{{ include "podyard.patch" (list $config (get $file .)) }}{{ end }}
{{- toJson $config }}
{{- end }}

{{/* Airflow's options for a control-plane pod: (list $ component teams). */}}
{{- define "podyard.controlPlaneConfig" -}}
{{- $config := include "podyard.config" . | fromJson }}
{{- include "podyard.patch" (list $config (deepCopy (first .).Values.airflow.config)) -}}
spec:
  containers:
    - name: base
      env:
        # With no file to read, Airflow would write one at each start.
        - {name: AIRFLOW_CONFIG, value: /dev/null}
        {{- include "podyard.options" (list "" $config) | include "podyard.env" | indent 8 }}
{{- end }}

{{/*
Airflow's options for a task pod or a runner: (list $ component teams). They are part of the pod, so a pod that starts
after an upgrade still has those of its own image. The chart's own are one annotation, mounted as a file, because many
variables cost Kubernetes CPU at each change of a pod's status. `airflow.config` is variables, which win over the file.
*/}}
{{- define "podyard.taskConfig" -}}
metadata:
  annotations:
    podyard/airflow.cfg: |
      {{- range $section, $options := include "podyard.config" . | fromJson }}
      [{{ $section }}]
      {{- range $key, $value := $options }}
      {{ $key }} = {{ ternary $value (toJson $value) (kindIs "string" $value) | replace "%" "%%" }}
      {{- end }}
      {{- end }}
spec:
  containers:
    - name: base
      env:
        - {name: AIRFLOW_CONFIG, value: /var/run/secrets/podyard/airflow.cfg}
        {{- include "podyard.options" (list "" (first .).Values.airflow.config) | include "podyard.env" | indent 8 }}
  volumes:
    - name: identity
      projected:
        sources:
          - downwardAPI:
              items:
                - {path: airflow.cfg, fieldRef: {fieldPath: "metadata.annotations['podyard/airflow.cfg']"}}
{{- end }}

{{- define "podyard.hubToken" -}}
spec:
  containers:
    - name: base
      volumeMounts:
        - {name: identity, mountPath: /var/run/secrets/podyard, readOnly: true}
  volumes:
    - name: identity
      projected:
        sources:
          - serviceAccountToken: {audience: podyard-hub, path: hub}
{{- end }}

{{/* Options by section, as a map of variables: (list prefix options). */}}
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

{{/* The database, the Fernet key, and an init container that waits for the setup Job: (list $ component teams). */}}
{{- define "podyard.database" -}}
{{- $root := first . -}}
spec:
  initContainers:
    - name: wait-for-schema
      {{- include "podyard.container" (initial .) | nindent 6 }}
      args: [python, -m, podyard.admin.install.wait{{ range last . }}, {{ quote .name }}{{ end }}]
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
{{- $componentArgs := list $root (index . 1) $root.Values.teams }}
{{- $parts := list (include "podyard.settings" $componentArgs) (include "podyard.hubToken" .) (include "podyard.controlPlaneConfig" $componentArgs) (include "podyard.database" $componentArgs) }}
{{- include "podyard.pod" (concat (slice . 0 2) $parts (slice . 2)) }}
{{- end }}

{{/* Airflow's own check starts all of Airflow. This one asks the database for the job's heartbeat. */}}
{{- define "podyard.heartbeatProbes" -}}
startupProbe:
  exec: {command: [with-ca, python, -m, podyard.admin.install.heartbeat_probe]}
  initialDelaySeconds: 5
  periodSeconds: 5
  timeoutSeconds: 30
  failureThreshold: 120
livenessProbe:
  exec: {command: [with-ca, python, -m, podyard.admin.install.heartbeat_probe]}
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
{{- $componentArgs := list $root (index . 2) (list (index . 1)) }}
{{- $parts := list (include "podyard.settings" $componentArgs) (include "podyard.hubToken" .) (include "podyard.taskConfig" $componentArgs) (include "podyard.teamIdentity" (slice . 0 2)) $account }}
{{- include "podyard.pod" (concat (list $root (index . 2)) $parts (slice . 3)) }}
{{- end }}

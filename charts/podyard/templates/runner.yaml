{{- define "podyard.runnerPart" -}}
{{- $tasks := .Values.tasks }}
{{- $hardened := dict "securityContext" (dict "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL"))) -}}
spec:
  # On SIGTERM the runner accepts no more tasks, and waits for the running ones to finish.
  terminationGracePeriodSeconds: {{ mulf .Values.policies.maxTaskHours 3600 | ceil | int }}
  {{- if or $tasks.initContainers $tasks.sidecars }}
  initContainers:
    {{- range $tasks.initContainers }}
    - {{ merge (deepCopy .) (deepCopy $hardened) | toJson }}
    {{- end }}
    {{- range $tasks.sidecars }}
    - {{ merge (dict "restartPolicy" "Always") (deepCopy .) (deepCopy $hardened) | toJson }}
    {{- end }}
  {{- end }}
  containers:
    - name: base
      args: [python, -m, podyard.execution.runner]
      env: [{name: PODYARD_IS_RUNNER, value: "1"}]
      ports: [{name: main, containerPort: 8080}]
      {{- include "podyard.httpProbes" (dict "path" "/health") | nindent 6 }}
  {{- with $tasks.volumes }}
  volumes: {{ toJson . }}
  {{- end }}
{{- end }}

{{- $parts := list (include "podyard.runnerPart" .) }}
{{- $selector := include "podyard.selectorLabels" (dict "root" . "component" "runner") }}
{{- range $team := ternary .Values.teams list .Values.tasks.runner.enabled }}
{{- $namespace := include "podyard.teamNamespace" (dict "root" $ "team" $team) }}
{{- $runner := dict "root" $ "component" "runner" "name" "podyard-runner" "namespace" $namespace }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podyard.metadata" $runner | nindent 2 }}
spec:
  replicas: {{ $.Values.tasks.runner.replicas }}
  selector: {matchLabels: {{ $selector }}}
  template: {{- include "podyard.taskPod" (dict "root" $ "component" "runner" "team" $team "parts" $parts) | nindent 4 }}
---
{{ include "podyard.service" (set $runner "port" 8080) }}
{{- end }}

{{- define "podyard.runnerPart" -}}
{{- $tasks := .Values.tasks }}
{{- include "podyard.loadFiles" . }}
{{- $injected := list }}
{{- range $rule := .cache.rules.injectedContainers }}
  {{- range get $tasks $rule.from }}{{ $injected = append $injected (mergeOverwrite (deepCopy .) (deepCopy $rule.set)) }}{{ end }}
{{- end -}}
spec:
  # On SIGTERM the runner accepts no more tasks, and waits for the running ones to finish.
  terminationGracePeriodSeconds: {{ mulf .Values.policies.maxTaskHours 3600 | ceil | int }}
  {{- with $injected }}
  initContainers: {{ toJson . }}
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

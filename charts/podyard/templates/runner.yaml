{{- define "podyard.runner" -}}
{{- $tasks := .Values.tasks }}
{{- $hardened := dict "securityContext" (dict "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL"))) -}}
spec:
  # Told to stop, it takes no more tasks and lets those that it has finish.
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
      {{- include "podyard.httpProbes" "/health" | nindent 6 }}
  {{- with $tasks.volumes }}
  volumes: {{ toJson . }}
  {{- end }}
{{- end }}

{{- range $team := ternary .Values.teams list .Values.tasks.runner.enabled }}
{{- $namespace := include "podyard.teamNamespace" (list $ $team) }}
{{- $selector := include "podyard.selector" (list $ "runner") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podyard-runner
  namespace: {{ quote $namespace }}
  labels: {{- $selector | nindent 4 }}
spec:
  replicas: {{ $.Values.tasks.runner.replicas }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template: {{- include "podyard.taskPod" (list $ $team "runner" (include "podyard.runner" $)) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {name: podyard-runner, namespace: {{ quote $namespace }}}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: main, port: 8080}
{{- end }}

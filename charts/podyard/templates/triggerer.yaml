{{/* A triggerer holds the database's URL, so it stays in the control plane, and may not touch pods. */}}
{{- define "podyard.triggerer" -}}
{{- $team := index . 1 -}}
spec:
  serviceAccountName: {{ last . }}
  containers:
    - name: base
      args: [python, -m, podyard.airflow_command, triggerer, --skip-serve-logs, --team-name, {{ quote $team.name }}]
      {{- include "podyard.heartbeatProbes" . | nindent 6 }}
{{- end }}

{{- range $team := .Values.teams }}
{{- if $team.triggerer }}
{{- $name := include "podyard.triggererName" (list $ $team) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  annotations: {{ $team.serviceAccountAnnotations | default dict | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "podyard.selector" (list $ "triggerer") | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "podyard.selector" (list $ "triggerer") | nindent 6 }}
      podyard/team: {{ quote $team.name }}
  {{- $identity := include "podyard.teamIdentity" (list $ $team) }}
  {{- $reader := list $ "triggerer" (list $team) }}
  {{- $parts := list (include "podyard.settings" $reader) (include "podyard.hubToken" $) (include "podyard.controlPlaneConfig" $reader) (include "podyard.database" $reader) }}
  template: {{- include "podyard.pod" (concat (list $ "triggerer") $parts (list $identity (include "podyard.triggerer" (list $ $team $name)))) | nindent 4 }}
{{- end }}
{{- end }}

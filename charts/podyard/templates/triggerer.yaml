{{/*
A triggerer holds the database's URL, so it runs in the release's namespace and has no rights over pods.
Arguments: team, serviceAccount.
*/}}
{{- define "podyard.triggererPart" -}}
spec:
  serviceAccountName: {{ .serviceAccount }}
  containers:
    - name: base
      args: [python, -m, podyard.airflow_command, triggerer, --skip-serve-logs, --team-name, {{ quote .team.name }}]
      {{- include "podyard.heartbeatProbes" . | nindent 6 }}
{{- end }}

{{- range $team := .Values.teams }}
{{- if $team.triggerer }}
{{- $name := include "podyard.teamObjectName" (dict "root" $ "team" $team "kind" "triggerer") }}
---
{{ include "podyard.serviceAccount" (dict "root" $ "component" "triggerer" "name" $name "annotations" $team.serviceAccountAnnotations) }}
---
{{- $selector := set (include "podyard.selectorLabels" (dict "root" $ "component" "triggerer") | fromJson) "podyard/team" $team.name }}
{{- $parts := list (include "podyard.teamIdentityPart" (dict "root" $ "team" $team)) (include "podyard.triggererPart" (dict "team" $team "serviceAccount" $name)) }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podyard.metadata" (dict "root" $ "component" "triggerer" "name" $name) | nindent 2 }}
spec:
  replicas: 1
  selector: {matchLabels: {{ toJson $selector }}}
  template: {{- include "podyard.controlPlanePod" (dict "root" $ "component" "triggerer" "teams" (list $team) "parts" $parts) | nindent 4 }}
{{- end }}
{{- end }}

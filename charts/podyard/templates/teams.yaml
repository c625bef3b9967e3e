{{- $taken := dict .Release.Namespace "the release" }}
{{- $names := dict }}
{{- range $team := .Values.teams }}
{{- $namespace := include "podyard.teamNamespace" (list $ $team) }}
{{- if hasKey $names $team.name }}{{ fail (printf "teams: %s is listed twice" $team.name) }}{{ end }}
{{- with get $taken $namespace }}
  {{- fail (printf "teams: %s cannot share the namespace %s with %s: its tasks could mount any Secret there" $team.name $namespace .) }}
{{- end }}
{{- $_ := set $taken $namespace $team.name }}
{{- $_ := set $names $team.name true }}
---
{{- $setup := list "{resources: [namespaces], verbs: [get]}" }}
{{- with $.Values.images.pullSecrets }}
  {{- $setup = concat $setup (list "{resources: [secrets], verbs: [create]}" (printf "{resources: [secrets], verbs: [get, update], resourceNames: %s}" (toJson .))) }}
{{- end }}
{{ include "podyard.grant" (dict "name" (printf "%s-setup" $.Release.Name) "namespace" $namespace "accountNamespace" $.Release.Namespace "rules" $setup) }}
{{- if not $team.namespace }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels:
    pod-security.kubernetes.io/enforce: restricted
    podyard/team: {{ quote $team.name }}
  {{- include "podyard.keep" . | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podyard-task
  namespace: {{ $namespace | quote }}
  annotations: {{ $team.serviceAccountAnnotations | default dict | toJson }}
---
{{ include "podyard.grant" (dict "name" "podyard-task" "namespace" $namespace "rules" (list
  "{resources: [pods], verbs: [create, get, list, watch, patch, delete]}"
  "{resources: [pods/log], verbs: [get]}"
  "{resources: [pods/exec], verbs: [create, get]}"
  "{resources: [events], verbs: [list, watch]}"
  "{resources: [secrets], verbs: [create]}")) }}
---
{{ include "podyard.grant" (dict "name" (printf "%s-scheduler" $.Release.Name) "namespace" $namespace "accountNamespace" $.Release.Namespace "rules" (list
  "{resources: [pods], verbs: [create, get, list, watch, patch, delete]}"
  "{resources: [events], verbs: [list]}")) }}
{{- end }}

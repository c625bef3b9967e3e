{{/* Merged into every pod: (list $ component). */}}
{{- define "podyard.loginPart" -}}
{{- $root := first . }}
{{- $oidc := $root.Values.login.oidc }}
{{- if eq (last .) "dag-processor" -}}
spec:
  containers:
    - name: base
      env: {{- include "podyard.databaseEnv" $root | replace "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN" "PODYARD_DAG_IDS_DATABASE" | nindent 8 }}
{{- else if and (eq (last .) "api") $oidc.issuer }}
{{- include "podyard.checkLogin" $root -}}
spec:
  containers:
    - name: base
      env:
        - name: PODYARD_OIDC_CLIENT_SECRET
          valueFrom: {secretKeyRef: {name: {{ quote $oidc.existingSecret }}, key: client-secret}}
{{- else -}}
{}
{{- end }}
{{- end }}

{{- define "podyard.checkLogin" -}}
{{- $oidc := .Values.login.oidc }}
{{- if not (and $oidc.clientId $oidc.existingSecret (or $oidc.groups $oidc.teamGroups)) }}
  {{- fail "login.oidc.issuer also needs clientId, existingSecret, and groups or teamGroups" }}
{{- end }}
{{- $teams := list }}
{{- range .Values.teams }}{{ $teams = append $teams .name }}{{ end }}
{{- range $group, $roles := $oidc.groups }}
  {{- range without $roles "Admin" }}
    {{- if not (has (first (splitList ":" .)) $teams) }}
      {{- fail (printf "login.oidc.groups gives %s the role %s, but the teams are %s" $group . (join ", " $teams)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

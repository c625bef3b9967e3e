{{/* Gives the API server the OIDC client's secret. Arguments: root, component. */}}
{{- define "podyard.loginPart" -}}
{{- $oidc := .root.Values.login.oidc }}
{{- if and (eq .component "api") $oidc.issuer }}
{{- include "podyard.validateLogin" .root -}}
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

{{- define "podyard.validateLogin" -}}
{{- $oidc := .Values.login.oidc }}
{{- if not (and $oidc.clientId $oidc.existingSecret (or $oidc.groups $oidc.teamGroups)) }}
  {{- fail "login.oidc.issuer also needs clientId, existingSecret, and groups or teamGroups." }}
{{- end }}
{{- $teams := list }}
{{- range .Values.teams }}{{ $teams = append $teams .name }}{{ end }}
{{- range $group, $roles := $oidc.groups }}
  {{- range without $roles "Admin" }}
    {{- if not (has (first (splitList ":" .)) $teams) }}
      {{- fail (printf "login.oidc.groups gives %s the role %s, but the teams are %s." $group . (join ", " $teams)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

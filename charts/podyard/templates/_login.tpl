{{/* Merged into every pod: (list $ component). */}}
{{- define "podyard.loginPart" -}}
{}
{{- end }}

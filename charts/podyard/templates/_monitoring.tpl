{{/* Merged into every pod: (list $ component). */}}
{{- define "podyard.monitoringPart" -}}
{}
{{- end }}

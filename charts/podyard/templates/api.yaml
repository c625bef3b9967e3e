{{- define "podyard.api" -}}
spec:
  containers:
    - name: base
      args: [airflow, api-server, --proxy-headers]
      env:
        {{- include "podyard.keyEnv" (list . "AIRFLOW__API_AUTH__JWT_SECRET" "jwt-secret") | nindent 8 }}
        {{- include "podyard.keyEnv" (list . "AIRFLOW__API__SECRET_KEY" "api-secret") | nindent 8 }}
      ports: [{name: main, containerPort: 8080}]
      {{- include "podyard.httpProbes" "/api/v2/version" | nindent 6 }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podyard.metadata" (list . "api") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas.api }}
  selector:
    matchLabels: {{- include "podyard.selector" (list . "api") | nindent 6 }}
  template: {{- include "podyard.airflowPod" (list . "api" (include "podyard.api" .)) | nindent 4 }}
---
{{ include "podyard.service" (list . "api" 8080) }}

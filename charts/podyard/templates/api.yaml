{{- define "podyard.api" -}}
spec:
  containers:
    - name: base
      args: [python, -m, podyard.airflow_command, api-server, --proxy-headers]
      env:
        {{- include "podyard.keyEnv" (list . "AIRFLOW__API_AUTH__JWT_SECRET" "jwt-secret") | nindent 8 }}
        {{- include "podyard.keyEnv" (list . "AIRFLOW__API__SECRET_KEY" "api-secret") | nindent 8 }}
        {{- if .Values.ingress.kind }}
        # Whose word to take that the client spoke HTTPS, which makes its cookies secure.
        - {name: FORWARDED_ALLOW_IPS, value: "10.0.0.0/8,100.64.0.0/10,172.16.0.0/12,192.168.0.0/16,fc00::/7"}
        {{- end }}
      # Until no proxy sends it requests any more.
      lifecycle: {preStop: {sleep: {seconds: 3}}}
      ports: [{name: main, containerPort: 8080}]
      {{- include "podyard.httpProbes" "/api/v2/version" | nindent 6 }}
{{- end -}}
{{ include "podyard.replicated" (list . "api" (include "podyard.api" .)) }}
---
{{ include "podyard.service" (list . "api" 8080) }}

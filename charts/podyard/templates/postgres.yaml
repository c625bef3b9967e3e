{{- define "podyard.postgresPart" -}}
spec:
  securityContext: {runAsUser: 999, fsGroup: 999}
  containers:
    - name: base
      image: {{ include "podyard.image" (dict "root" . "name" "postgres") | quote }}
      args: [-c, max_connections=300]
      env:
        - {name: PGDATA, value: /data/pgdata}
        - {name: POSTGRES_USER, value: airflow}
        - {name: POSTGRES_DB, value: airflow}
        {{- include "podyard.keyEnv" (dict "root" . "variable" "POSTGRES_PASSWORD" "key" "postgres-password") | nindent 8 }}
      ports: [{name: main, containerPort: 5432}]
      startupProbe: {tcpSocket: {port: 5432}, periodSeconds: 1, failureThreshold: 600}
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}-postgres}}
{{- end }}

{{- if not .Values.database.existingSecret -}}
{{ include "podyard.statefulSet" (dict "root" . "component" "postgres" "parts" (list (include "podyard.postgresPart" .))) }}
---
{{ include "podyard.persistentVolumeClaim" (dict "root" . "component" "postgres" "volume" .Values.database.volume) }}
---
{{ include "podyard.service" (dict "root" . "component" "postgres" "port" 5432) }}
{{- end }}

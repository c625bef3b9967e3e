{{- define "podyard.hub" -}}
{{- $secrets := dict "git" .Values.dags.git.credentialsSecret "bucket" .Values.bucket.credentialsSecret -}}
spec:
  serviceAccountName: {{ .Release.Name }}-hub
  automountServiceAccountToken: true
  containers:
    - name: base
      args: [uvicorn, "podyard.hub.app:app", --host=0.0.0.0, --port=8080, --no-access-log, --timeout-graceful-shutdown=5]
      ports: [{name: main, containerPort: 8080}]
      {{- include "podyard.httpProbes" "/health" | nindent 6 }}
      volumeMounts:
        - {name: data, mountPath: /data}
        {{- range $name, $secret := $secrets }}{{ if $secret }}
        - {name: {{ $name }}, mountPath: /etc/podyard/{{ $name }}, readOnly: true}
        {{- end }}{{ end }}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}-hub}}
    {{- range $name, $secret := $secrets }}{{ if $secret }}
    - {name: {{ $name }}, secret: {secretName: {{ quote $secret }}, defaultMode: 288}}
    {{- end }}{{ end }}
{{- end -}}
{{ include "podyard.oneWriter" (list . "hub" (include "podyard.settings" (list . "hub" .Values.teams)) (include "podyard.hub" .)) }}
---
{{ include "podyard.claim" (list . "hub" .Values.hub.volume) }}
---
{{ include "podyard.service" (list . "hub" 8080) }}
---
{{ include "podyard.account" (list . "hub") }}
  annotations: {{ toJson .Values.hub.serviceAccountAnnotations }}

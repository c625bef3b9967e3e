{{- define "podyard.hub" -}}
{{- $git := dig "git" "credentialsSecret" "" .Values.dags -}}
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
        {{- if $git }}
        - {name: git, mountPath: /etc/podyard/git, readOnly: true}
        {{- end }}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}-hub}}
    {{- if $git }}
    - {name: git, secret: {secretName: {{ quote $git }}, defaultMode: 288}}
    {{- end }}
{{- end -}}
{{ include "podyard.oneWriter" (list . "hub" (include "podyard.settings" .) (include "podyard.hub" .)) }}
---
{{ include "podyard.claim" (list . "hub" .Values.hub.volume) }}
---
{{ include "podyard.service" (list . "hub" 8080) }}
---
{{ include "podyard.account" (list . "hub") }}

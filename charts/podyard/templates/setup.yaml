{{- define "podyard.setup" -}}
spec:
  restartPolicy: OnFailure
  serviceAccountName: {{ .Release.Name }}-setup
  automountServiceAccountToken: true
  containers:
    - name: base
      args: [python, -m, podyard.install.setup]
      env:
        - {name: PODYARD_KEYS_SECRET, value: {{ include "podyard.keysSecret" . | quote }}}
        {{- if not .Values.database.existingSecret }}
        - {name: PODYARD_BUNDLED_DATABASE, value: "1"}
        {{- end }}
        {{- include "podyard.databaseEnv" . | nindent 8 }}
{{- end }}

{{- $parts := list (include "podyard.settings" .) (include "podyard.airflow" (list . "controlPlane")) (include "podyard.setup" .) }}
{{- $pod := include "podyard.pod" (concat (list . "setup") $parts) -}}
# An ordinary Job, so that `helm --wait` and Argo CD both start it at once. A Job cannot be changed, hence the hash.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-setup-{{ sha256sum $pod | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podyard.selector" (list . "setup") | nindent 4 }}
spec:
  # It keeps trying for about two hours, so that mending the cause is enough, and its pod stays to show that cause.
  backoffLimit: 30
  template: {{- $pod | nindent 4 }}
---
{{ include "podyard.account" (list . "setup") }}
---
{{ include "podyard.grant" (dict "name" (printf "%s-setup" .Release.Name) "namespace" .Release.Namespace "rules" (list
  "{resources: [secrets], verbs: [create]}"
  (printf "{resources: [secrets], verbs: [get, patch], resourceNames: [%q]}" (include "podyard.keysSecret" .)))) }}

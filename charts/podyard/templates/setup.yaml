{{/* A pod with the setup account's rights: (list $ component part…). */}}
{{- define "podyard.setupPod" -}}
{{- $root := first . }}
{{- $reader := list $root (index . 1) $root.Values.teams }}
{{- $parts := list (include "podyard.settings" $reader) (include "podyard.hubToken" .) (include "podyard.controlPlaneConfig" $reader) (include "podyard.setup" $root) }}
{{- include "podyard.pod" (concat (slice . 0 2) $parts (slice . 2)) }}
{{- end }}

{{- define "podyard.setup" -}}
spec:
  restartPolicy: OnFailure
  serviceAccountName: {{ .Release.Name }}-setup
  automountServiceAccountToken: true
  containers:
    - name: base
      args: [python, -m, podyard.admin.install.setup]
      env:
        - {name: PODYARD_KEYS_SECRET, value: {{ include "podyard.keysSecret" . | quote }}}
        {{- with .Values.database.existingSecret }}
        - {name: PODYARD_DIRECT_DATABASE, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: direct-uri, optional: true}}}
        {{- else }}
        - {name: PODYARD_BUNDLED_DATABASE, value: "1"}
        {{- end }}
        {{- include "podyard.databaseEnv" . | nindent 8 }}
{{- end }}

{{- $pod := include "podyard.setupPod" (list . "setup") }}
{{- $job := printf "%s-setup-%s" .Release.Name (sha256sum $pod | trunc 8) }}
{{- $nightly := printf "spec: {restartPolicy: Never, containers: [{name: base, args: [python, -m, podyard.admin.upkeep, nightly, %s]}]}" $job -}}
# An ordinary Job, so that `helm --wait` and Argo CD both start it at once. A Job cannot be changed, hence the hash.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $job }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podyard.selector" (list . "setup") | nindent 4 }}
spec:
  # It keeps trying for about two hours, so that mending the cause is enough, and its pod stays to show that cause.
  backoffLimit: 30
  template: {{- $pod | nindent 4 }}
---
# `podyard backup`, `restore`, `rotate-keys` and `doctor` also work in a pod made from this template.
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "podyard.metadata" (list . "upkeep") | nindent 2 }}
spec:
  schedule: {{ quote .Values.upkeep.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 2
      # One that hung would hold up every later one.
      activeDeadlineSeconds: 21600
      template: {{- include "podyard.setupPod" (list . "upkeep" $nightly) | nindent 8 }}
---
{{ include "podyard.account" (list . "setup") }}
---
{{- $restarted := list }}
{{- range list "api" "scheduler" "dag-processor" }}{{ $restarted = append $restarted (printf "%s-%s" $.Release.Name .) }}{{ end }}
{{- range .Values.teams }}{{ if .triggerer }}{{ $restarted = append $restarted (include "podyard.triggererName" (list $ .)) }}{{ end }}{{ end }}
{{ include "podyard.grant" (dict "name" (printf "%s-setup" .Release.Name) "namespace" .Release.Namespace "rules" (list
  "{resources: [secrets], verbs: [create]}"
  (printf "{resources: [secrets], verbs: [patch], resourceNames: [%q]}" (include "podyard.keysSecret" .))
  (printf "{resources: [secrets], verbs: [get], resourceNames: %s}" (append .Values.images.pullSecrets (include "podyard.keysSecret" .) | toJson))
  "{resources: [pods], verbs: [list, delete]}"
  "{apiGroups: [batch], resources: [jobs], verbs: [list, delete]}"
  "{apiGroups: [apps], resources: [deployments], verbs: [list]}"
  (printf "{apiGroups: [apps], resources: [deployments], verbs: [patch], resourceNames: %s}" (toJson $restarted)))) }}

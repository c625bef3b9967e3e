{{- define "podyard.podTemplates" -}}
{{- range .Values.teams }}
{{ .name }}.yaml: |
  apiVersion: v1
  kind: Pod
  {{- /* Argo CD may take that label for its own, and prune the pod. */}}
  {{- include "podyard.taskPod" (list $ . "task" "{metadata: {labels: {app.kubernetes.io/instance: null}}, spec: {restartPolicy: Never}}") | nindent 2 }}
{{- end }}
{{- end }}

{{- define "podyard.scheduler" -}}
metadata:
  annotations:
    podyard/pod-templates: {{ include "podyard.podTemplates" . | sha256sum | quote }}
spec:
  serviceAccountName: {{ .Release.Name }}-scheduler
  automountServiceAccountToken: true
  containers:
    - name: base
      args: [python, -m, podyard.execution.component, scheduler]
      env:
        {{- include "podyard.keyEnv" (list . "AIRFLOW__API_AUTH__JWT_SECRET" "jwt-secret") | nindent 8 }}
        {{- range .Values.teams }}
        {{- $config := ($.Files.Get "files/airflow.yaml" | fromYaml).executor }}
        {{- include "podyard.patch" (list $config (pick $.Values.airflow.config "kubernetes_executor" | deepCopy)) }}
        {{- $_ := set $config "core" (dict "parallelism" $.Values.tasks.podsAtOnce) }}
        {{- $_ := set $config.kubernetes_executor "namespace" (include "podyard.teamNamespace" (list $ .)) }}
        {{- $_ := set $config.kubernetes_executor "pod_template_file" (printf "/etc/podyard/pods/%s.yaml" .name) }}
        {{- include "podyard.options" (list (printf "%s___" .name) $config) | include "podyard.env" | indent 8 }}
        {{- end }}
      volumeMounts:
        - {name: pods, mountPath: /etc/podyard/pods, readOnly: true}
      {{- include "podyard.heartbeatProbes" . | nindent 6 }}
  volumes:
    - {name: pods, configMap: {name: {{ .Release.Name }}-scheduler}}
    # One token for each team's runner, so that no team can show another the token that it was shown.
    - name: identity
      projected:
        sources:
          {{- range .Values.teams }}
          - serviceAccountToken: {audience: "podyard-runner-{{ .name }}", path: "runner-{{ .name }}"}
          {{- end }}
{{- end -}}
{{ include "podyard.replicated" (list . "scheduler" (include "podyard.scheduler" .)) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podyard.metadata" (list . "scheduler") | nindent 2 }}
data: {{- include "podyard.podTemplates" . | indent 2 }}
---
{{ include "podyard.account" (list . "scheduler") }}

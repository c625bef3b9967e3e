{{/* The template of a team's task pods: (list $ team). */}}
{{- define "podyard.podTemplate" -}}
apiVersion: v1
kind: Pod
{{- /* Argo CD may take that label for its own, and prune the pod. */}}
{{ include "podyard.taskPod" (list (first .) (last .) "task" "{metadata: {labels: {app.kubernetes.io/instance: null}}, spec: {restartPolicy: Never}}") }}
{{- end }}

{{- define "podyard.podTemplateName" -}}
{{ (first .).Release.Name }}-task-pod-{{ replace "_" "-" (last .).name }}
{{- end }}

{{- define "podyard.scheduler" -}}
spec:
  serviceAccountName: {{ .Release.Name }}-scheduler
  automountServiceAccountToken: true
  containers:
    - name: base
      args: [python, -m, podyard.airflow_command, scheduler]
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
    - name: pods
      projected:
        sources:
          {{- range .Values.teams }}
          - configMap: {name: {{ include "podyard.podTemplateName" (list $ .) }}}
          {{- end }}
    # One token for each team's runner, so that no team can show another the token that it was shown.
    - name: identity
      projected:
        sources:
          {{- range .Values.teams }}
          - serviceAccountToken: {audience: "podyard-runner-{{ .name }}", path: "runner-{{ .name }}"}
          {{- end }}
{{- end }}

{{- /* One ConfigMap for each team, so that no number of teams reaches the limit of 1 MiB. */}}
{{- $digest := "" }}
{{- range .Values.teams }}
{{- $template := include "podyard.podTemplate" (list $ .) }}
{{- $digest = sha256sum (print $digest $template) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "podyard.podTemplateName" (list $ .) }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "podyard.selector" (list $ "scheduler") | nindent 4 }}
data:
  {{ .name }}.yaml: | {{- $template | nindent 4 }}
{{- end }}
---
{{- $restart := printf "metadata: {annotations: {podyard/pod-templates: %q}}" $digest }}
{{ include "podyard.replicated" (list . "scheduler" (include "podyard.scheduler" .) $restart) }}
---
{{ include "podyard.account" (list . "scheduler") }}

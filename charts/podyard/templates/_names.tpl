{{/* Helpers that take several arguments take a list, with the root context first. */}}

{{- define "podyard.selector" -}}
app.kubernetes.io/name: podyard
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . | quote }}
{{- end }}

{{/* The metadata of a component's object in the release's namespace. */}}
{{- define "podyard.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "podyard.selector" . | nindent 2 }}
{{- end }}

{{/* Follows the labels of what holds data: neither Helm, Argo CD nor `kubectl delete -l '!podyard/keep'` removes it. */}}
{{- define "podyard.keep" -}}
{{ "  " }}podyard/keep: "true"
annotations:
  helm.sh/resource-policy: keep
  argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}

{{- define "podyard.url" -}}
{{ dig "api" "base_url" "" .Values.airflow.config | trimSuffix "/" }}
{{- end }}

{{- define "podyard.image" -}}
{{- $images := (first .).Values.images }}
{{- get $images.overrides (last .) | default (printf "%s/podyard-%s:%s" $images.registry (last .) $images.tag) }}
{{- end }}

{{- define "podyard.keysSecret" -}}
{{ .Values.keysSecret | default (printf "%s-keys" .Release.Name) }}
{{- end }}

{{- define "podyard.teamNamespace" -}}
{{ (last .).namespace | default (printf "%s-%s" (first .).Release.Name (replace "_" "-" (last .).name)) }}
{{- end }}

{{- define "podyard.triggererName" -}}
{{ (first .).Release.Name }}-triggerer-{{ replace "_" "-" (last .).name }}
{{- end }}

{{/* A Service in front of a component's one port. */}}
{{- define "podyard.service" -}}
apiVersion: v1
kind: Service
metadata: {{- include "podyard.metadata" (initial .) | nindent 2 }}
spec:
  selector: {{- include "podyard.selector" (initial .) | nindent 4 }}
  ports:
    - {name: main, port: {{ last . }}}
{{- end }}

{{- define "podyard.claim" -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "podyard.metadata" (initial .) | nindent 2 }}
  {{- include "podyard.keep" . | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ (last .).size | quote }}}}
  {{- with (last .).storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
{{- end }}

{{- define "podyard.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "podyard.metadata" . | nindent 2 }}
{{- end }}

{{/* A Role, and its binding to the account of the same name: (dict "name" "namespace" "accountNamespace" "rules"). */}}
{{- define "podyard.grant" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ .name }}, namespace: {{ .namespace | quote }}}
rules:
  {{- range .rules }}
  - {{ merge (fromYaml .) (dict "apiGroups" (list "")) | toJson }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ .name }}, namespace: {{ .namespace | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .name }}, namespace: {{ .accountNamespace | default .namespace | quote }}}
{{- end }}

# The hub and the runners ask Kubernetes who is calling. That right exists only at the level of the cluster.
{{- $name := printf "podyard:%s:%s:token-review" .Release.Namespace .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ quote $name }}}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ quote $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-hub, namespace: {{ .Release.Namespace | quote }}}
  {{- range ternary .Values.teams list .Values.tasks.runner.enabled }}
  - {kind: ServiceAccount, name: podyard-task, namespace: {{ include "podyard.teamNamespace" (list $ .) | quote }}}
  {{- end }}

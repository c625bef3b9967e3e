{{- if .Values.networkPolicy.enabled }}
{{- $release := dict "app.kubernetes.io/name" "podyard" "app.kubernetes.io/instance" .Release.Name }}
{{- $controlPlane := dict "podSelector" (dict "matchLabels" $release) }}
{{- $namespaces := list }}
{{- range .Values.teams }}{{ $namespaces = append $namespaces (include "podyard.teamNamespace" (list $ .)) }}{{ end }}
{{- $teams := dict "namespaceSelector" (dict "matchExpressions" (list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" $namespaces))) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podyard.metadata" (list . "closed") | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ toJson $release }}}
  policyTypes: [Ingress]

{{- /* The API server checks each caller itself, and where an ingress controller or Prometheus runs is unknown. */}}
{{- $open := dict
  "api" (dict "ports" (list (dict "port" 8080) (dict "port" 9090)))
  "hub" (dict "ports" (list (dict "port" 8080)) "from" (list $controlPlane $teams))
  "postgres" (dict "ports" (list (dict "port" 5432)) "from" (list $controlPlane)) }}
{{- range $component, $rule := omit $open (ternary "" "postgres" (empty .Values.database.existingSecret)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podyard.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "podyard.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress: [{{ toJson $rule }}]
{{- end }}

{{- range $namespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: podyard, namespace: {{ quote . }}}
spec:
  podSelector: {}
  policyTypes: [Ingress{{ if $.Values.networkPolicy.closedToTasks }}, Egress{{ end }}]
  ingress:
    - from: [{podSelector: {}}]
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}}
          podSelector:
            matchLabels: {{- include "podyard.selector" (list $ "scheduler") | nindent 14 }}
      ports: [{port: 8080}]
  {{- with $closed := $.Values.networkPolicy.closedToTasks }}
  egress:
    - to:
        - namespaceSelector: {}
        {{- range $all := list "0.0.0.0/0" "::/0" }}
        {{- $block := dict "cidr" $all }}
        {{- range $closed }}
          {{- if eq (contains ":" .) (contains ":" $all) }}{{ $_ := set $block "except" (append ($block.except | default list) .) }}{{ end }}
        {{- end }}
        - ipBlock: {{ toJson $block }}
        {{- end }}
    # To some network plugins, DNS and the Kubernetes API are neither a pod nor an address.
    - ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 443}, {port: 6443}]
  {{- end }}
{{- end }}
{{- end }}

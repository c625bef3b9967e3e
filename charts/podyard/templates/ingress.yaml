{{- $ingress := .Values.ingress }}
{{- if $ingress.kind }}
{{- $url := include "podyard.baseUrl" . | urlParse }}
{{- $host := required "ingress.kind needs airflow.config.api.base_url, such as https://airflow.example.com, for its host and path." $url.hostname }}
{{- $path := $url.path | default "/" }}
{{- $api := printf "%s-api" .Release.Name }}
kind: {{ $ingress.kind }}
metadata: {{- include "podyard.metadata" (dict "root" . "component" "api" "annotations" $ingress.annotations) | nindent 2 }}
{{- if eq $ingress.kind "Ingress" }}
apiVersion: networking.k8s.io/v1
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls: [{hosts: [{{ quote $host }}], secretName: {{ quote . }}}]
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - {path: {{ quote $path }}, pathType: Prefix, backend: {service: {name: {{ $api }}, port: {number: 8080}}}}
{{- else }}
{{- if not $ingress.parentRefs }}{{ fail "An HTTPRoute needs ingress.parentRefs, which name its Gateway." }}{{ end }}
apiVersion: gateway.networking.k8s.io/v1
# The defaults are written out, because Argo CD would otherwise show them as a difference.
spec:
  parentRefs:
    {{- range $ingress.parentRefs }}
    - {{ merge (deepCopy .) (dict "group" "gateway.networking.k8s.io" "kind" "Gateway") | toJson }}
    {{- end }}
  hostnames: [{{ quote $host }}]
  rules:
    - matches: [{path: {type: PathPrefix, value: {{ quote $path }}}}]
      backendRefs: [{group: "", kind: Service, name: {{ $api }}, port: 8080, weight: 1}]
{{- end }}
{{- end }}

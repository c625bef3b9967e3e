{{- $monitoring := .Values.monitoring }}
{{- $name := printf "%s-metrics" .Release.Name }}
{{- if $monitoring.metrics }}
apiVersion: v1
kind: Service
metadata: {{- include "podyard.metadata" (dict "root" . "component" "metrics") | nindent 2 }}
spec:
  selector: {{ include "podyard.selectorLabels" (dict "root" . "component" "api") }}
  ports:
    - {name: metrics, port: 9090}
{{- end }}
{{- if $monitoring.prometheusOperator }}
{{- if not (and $monitoring.metrics $monitoring.runbookUrl) }}
  {{- fail "monitoring.prometheusOperator needs monitoring.metrics, and monitoring.runbookUrl for the alerts' links." }}
{{- end }}
{{- $metadata := include "podyard.metadata" (dict "root" . "component" "metrics" "labels" $monitoring.labels) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- $metadata | nindent 2 }}
spec:
  selector: {matchLabels: {{ include "podyard.selectorLabels" (dict "root" . "component" "metrics") }}}
  endpoints:
    - {port: metrics, interval: 30s}
---
{{- $scope := printf "namespace=%q, job=%q" .Release.Namespace $name }}
{{- $rules := .Files.Get "files/alerts.yaml" | replace "SCOPE" $scope | fromYamlArray }}
{{- range $rules }}
  {{- $_ := set .annotations "runbook_url" (printf "%s#%s" $monitoring.runbookUrl (lower .alert)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- $metadata | nindent 2 }}
spec:
  groups:
    - name: podyard
      rules: {{- toYaml $rules | nindent 8 }}
---
{{- $panels := list }}
{{- range $index, $panel := .Files.Get "files/dashboard.yaml" | replace "SCOPE" $scope | fromYamlArray }}
  {{- $panels = append $panels (dict "id" (add1 $index) "type" "timeseries" "title" .title
    "datasource" (dict "type" "prometheus" "uid" "${datasource}")
    "gridPos" (dict "w" 8 "h" 8 "x" (mul 8 (mod $index 3)) "y" (mul 8 (div $index 3)))
    "fieldConfig" (dict "defaults" (dict "unit" .unit "min" 0))
    "targets" (list (dict "refId" "A" "expr" .expr "legendFormat" .legend))) }}
{{- end }}
{{- $release := printf "%s/%s" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podyard.metadata" (dict "root" . "component" "metrics" "name" (printf "%s-dashboard" .Release.Name) "labels" (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  {{ .Release.Namespace }}-{{ .Release.Name }}.json: {{ dict "title" (printf "Podyard (%s)" $release) "uid" (sha1sum $release) "schemaVersion" 39
    "time" (dict "from" "now-24h" "to" "now") "refresh" "1m" "panels" $panels
    "templating" (dict "list" (list (dict "name" "datasource" "type" "datasource" "query" "prometheus"))) | toJson | toJson }}
{{- end }}

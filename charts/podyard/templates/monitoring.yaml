{{- $monitoring := .Values.monitoring }}
{{- $selector := include "podyard.selector" (list . "metrics") | fromYaml }}
{{- $name := printf "%s-metrics" .Release.Name }}
{{- if $monitoring.metrics }}
apiVersion: v1
kind: Service
metadata: {{- include "podyard.metadata" (list . "metrics") | nindent 2 }}
spec:
  selector: {{- include "podyard.selector" (list . "api") | nindent 4 }}
  ports:
    - {name: metrics, port: 9090}
{{- end }}
{{- if $monitoring.prometheusOperator }}
{{- if not (and $monitoring.metrics $monitoring.runbookUrl) }}
  {{- fail "monitoring.prometheusOperator needs monitoring.metrics, and monitoring.runbookUrl for the alerts' links" }}
{{- end }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" (merge (dict) $selector $monitoring.labels) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $metadata }}
spec:
  selector: {matchLabels: {{ toJson $selector }}}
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
metadata: {{ toJson $metadata }}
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
{{- $install := printf "%s/%s" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict "grafana_dashboard" "1") $selector | toJson }}
data:
  {{ .Release.Namespace }}-{{ .Release.Name }}.json: {{ dict "title" (printf "Podyard (%s)" $install) "uid" (sha1sum $install) "schemaVersion" 39
    "time" (dict "from" "now-24h" "to" "now") "refresh" "1m" "panels" $panels
    "templating" (dict "list" (list (dict "name" "datasource" "type" "datasource" "query" "prometheus"))) | toJson | toJson }}
{{- end }}

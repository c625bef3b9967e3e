{{/*
A pod template: the hardened base, then the component's own parts (YAML text), then the operator's `patches`.
Called with (list $ component part…).
*/}}
{{- define "podyard.pod" -}}
{{- $root := first . }}
{{- $component := index . 1 }}
{{- $pod := include "podyard.basePod" (list $root $component) | fromYaml }}
{{- $features := list (include "podyard.loginPart" (list $root $component)) (include "podyard.monitoringPart" (list $root $component)) }}
{{- range concat (slice . 2) $features }}
  {{- $part := fromYaml . }}
  {{- with $part.Error }}{{ fail . }}{{ end }}
  {{- include "podyard.patch" (list $pod $part) }}
{{- end }}
{{- range list "all" (ternary "task" "" (eq $component "runner")) $component }}
  {{- include "podyard.patch" (list $pod (get $root.Values.patches . | default dict | deepCopy)) }}
{{- end }}
{{- toYaml $pod }}
{{- end }}

{{- define "podyard.basePod" -}}
{{- $root := first . -}}
metadata:
  labels: {{- include "podyard.selector" . | nindent 4 }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  {{- with $root.Values.images.pullSecrets }}
  imagePullSecrets: [{{ range . }}{name: {{ quote . }}}, {{ end }}]
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 50000
    fsGroup: 50000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: base
      {{- include "podyard.container" . | nindent 6 }}
  volumes:
    - {name: tmp, emptyDir: {}}
{{- end }}

{{- define "podyard.container" -}}
{{- $root := first . -}}
image: {{ include "podyard.image" (list $root "airflow") | quote }}
imagePullPolicy: {{ $root.Values.images.pullPolicy }}
{{- with get $root.Values.resources (last .) }}
resources: {{ toJson . }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: tmp, mountPath: /tmp}
{{- end }}

{{/* Merges the second map into the first, much as a strategic merge patch does. Prints nothing. */}}
{{- define "podyard.patch" -}}
{{- $base := first . }}
{{- range $key, $new := last . }}
  {{- $old := get $base $key }}
  {{- if kindIs "invalid" $new }}
    {{- $_ := unset $base $key }}
  {{- else if and (kindIs "map" $old) (kindIs "map" $new) }}
    {{- include "podyard.patch" (list $old $new) }}
  {{- else if and (kindIs "slice" $old) (kindIs "slice" $new) (kindIs "map" (first $new)) }}
    {{- range $item := $new }}
      {{- $name := coalesce $item.mountPath $item.name $item.topologyKey }}
      {{- $same := dict }}
      {{- range $old }}{{ if and $name (eq $name (coalesce .mountPath .name .topologyKey)) }}{{ $same = . }}{{ end }}{{ end }}
      {{- if $same }}{{ include "podyard.patch" (list $same $item) }}{{ else }}{{ $old = append $old $item }}{{ end }}
    {{- end }}
    {{- $_ := set $base $key $old }}
  {{- else }}
    {{- $_ := set $base $key $new }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A StatefulSet, because only that never runs two pods on one volume: (list $ component part…). */}}
{{- define "podyard.oneWriter" -}}
{{- $component := slice . 0 2 -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "podyard.metadata" $component | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ (first .).Release.Name }}-{{ last $component }}
  # Otherwise a pod that never got ready would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "podyard.selector" $component | nindent 6 }}
  template: {{- include "podyard.pod" . | nindent 4 }}
{{- end }}

{{/* A Deployment whose replicas do not all go at once: (list $ component part…). */}}
{{- define "podyard.replicated" -}}
{{- $component := slice . 0 2 }}
{{- $replicas := get (first .).Values.replicas (last $component) | int }}
{{- $selector := dict "matchLabels" (include "podyard.selector" $component | fromYaml) }}
{{- $spread := list }}
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  {{- $spread = append $spread (dict "topologyKey" . "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" $selector) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podyard.metadata" $component | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  selector: {{ toJson $selector }}
  template: {{- include "podyard.airflowPod" (append . (printf "spec: {topologySpreadConstraints: %s}" (toJson $spread))) | nindent 4 }}
{{- /* A budget for a single pod would either allow nothing or block every drain. */}}
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "podyard.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {{ toJson $selector }}
{{- end }}
{{- end }}

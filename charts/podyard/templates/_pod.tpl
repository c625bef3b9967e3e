{{/*
A pod template. It starts as the hardened base, into which the parts and then the values' `patches` are merged.
A part is the YAML text of a partial pod template. The helpers whose names end in `Part` each print one.
Arguments: root, component, parts.
*/}}
{{- define "podyard.pod" -}}
{{- include "podyard.loadFiles" .root }}
{{- $parsed := .root.cache.podParts }}
{{- $pod := dict }}
{{- range concat (list (include "podyard.basePart" .)) .parts (list (include "podyard.loginPart" .) (include "podyard.monitoringPart" .)) }}
  {{- /* Most parts are the same for every team, and JSON is much faster to parse than YAML. */}}
  {{- if not (hasKey $parsed .) }}
    {{- $part := fromYaml . }}
    {{- with $part.Error }}{{ fail . }}{{ end }}
    {{- $_ := set $parsed . (toJson $part) }}
  {{- end }}
  {{- include "podyard.merge" (dict "target" $pod "patch" (get $parsed . | fromJson)) }}
{{- end }}
{{- range list "all" (ternary "task" "" (eq .component "runner")) .component }}
  {{- with get $.root.Values.patches . }}{{ include "podyard.merge" (dict "target" $pod "patch" (deepCopy .)) }}{{ end }}
{{- end }}
{{- toYaml $pod }}
{{- end }}

{{/* Arguments: root, component. */}}
{{- define "podyard.basePart" -}}
metadata:
  labels: {{ include "podyard.selectorLabels" . }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  {{- with .root.Values.images.pullSecrets }}
  imagePullSecrets: [{{ range . }}{name: {{ quote . }}}, {{ end }}]
  {{- end }}
  {{- /* The pod hook places a task pod, because only it knows the task's size, which wins over `placement`. */}}
  {{- if ne .component "task" }}
  {{- range $field, $value := .root.Values.placement }}{{ with $value }}
  {{ $field }}: {{ toJson . }}
  {{- end }}{{ end }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 50000
    fsGroup: 50000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: base
      {{- include "podyard.containerDefaults" . | nindent 6 }}
  volumes:
    - {name: tmp, emptyDir: {}}
{{- end }}

{{/* Arguments: root, component. */}}
{{- define "podyard.containerDefaults" -}}
image: {{ include "podyard.image" (dict "root" .root "name" "airflow") | quote }}
imagePullPolicy: {{ .root.Values.images.pullPolicy }}
{{- with get .root.Values.resources .component }}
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

{{/* Arguments: path. */}}
{{- define "podyard.httpProbes" -}}
startupProbe: {httpGet: {path: {{ .path }}, port: 8080}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 600}
readinessProbe: {httpGet: {path: {{ .path }}, port: 8080}, periodSeconds: 10, timeoutSeconds: 10}
livenessProbe: {httpGet: {path: {{ .path }}, port: 8080}, periodSeconds: 30, timeoutSeconds: 30}
{{- end }}

{{/*
Merges one map into another, much as a strategic merge patch does. Prints nothing.
A null removes a key. List items with the same mountPath, name or topologyKey are merged, and other items are appended.
Arguments: target, which is changed; patch, whose values become part of the target without being copied.
*/}}
{{- define "podyard.merge" -}}
{{- $target := .target }}
{{- range $key, $new := .patch }}
  {{- $old := get $target $key }}
  {{- if kindIs "invalid" $new }}
    {{- $_ := unset $target $key }}
  {{- else if and (kindIs "map" $old) (kindIs "map" $new) }}
    {{- include "podyard.merge" (dict "target" $old "patch" $new) }}
  {{- else if and (kindIs "slice" $old) (kindIs "slice" $new) (kindIs "map" (first $new)) }}
    {{- $items := dict }}
    {{- range $old }}{{ $_ := set $items (or .mountPath .name .topologyKey "") . }}{{ end }}
    {{- range $new }}
      {{- $id := or .mountPath .name .topologyKey "" }}
      {{- if and $id (hasKey $items $id) }}
        {{- include "podyard.merge" (dict "target" (get $items $id) "patch" .) }}
      {{- else }}
        {{- $old = append $old . }}
        {{- $_ := set $items $id . }}
      {{- end }}
    {{- end }}
    {{- $_ := set $target $key $old }}
  {{- else }}
    {{- $_ := set $target $key $new }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
The `matchConditions` of the teams' admission policies. They leave out Kubernetes' controllers, which create the
runners' pods, and the cluster's administrators.
*/}}
{{- define "podyard.fromTaskOrScheduler" -}}
- name: from-a-task-or-the-scheduler
  expression: >-
    request.userInfo.username in ["system:serviceaccount:" + request.namespace + ":podyard-task",
    "system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}-scheduler"]
{{- end }}

{{/* The partial pod specs that the values put on task pods and on the pods that tasks launch, as a JSON list. */}}
{{- define "podyard.configuredTaskSpecs" -}}
{{- $values := .Values }}
{{- $specs := list $values.placement (pick $values.tasks "volumes") ($values.patches.all).spec ($values.patches.task).spec }}
{{- range $size := $values.tasks.sizes }}{{ $specs = append $specs $size }}{{ end }}
{{- compact $specs | toJson }}
{{- end }}

{{/* A CEL expression for the images of a pod's containers and volumes. Arguments: pod, which is a CEL variable. */}}
{{- define "podyard.celImages" -}}
({{ .pod }}.spec.containers + (has({{ .pod }}.spec.initContainers) ? {{ .pod }}.spec.initContainers : []) +
(has({{ .pod }}.spec.ephemeralContainers) ? {{ .pod }}.spec.ephemeralContainers : [])).map(c, c.image) +
(has({{ .pod }}.spec.volumes) ? {{ .pod }}.spec.volumes : []).filter(v, has(v.image) && has(v.image.reference)).map(v, v.image.reference)
{{- end }}

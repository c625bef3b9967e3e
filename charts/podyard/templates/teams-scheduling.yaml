{{/*
Admission policies that keep a team's pod from displacing other pods, and off the nodes that are not meant for it.
What the values themselves put on a team's pods is allowed.
*/}}

{{/* The requests that both policies apply to. Arguments: root, operations. */}}
{{- define "podyard.teamPodRequests" -}}
{{- $namespaces := list }}
{{- range .root.Values.teams }}{{ $namespaces = append $namespaces (include "podyard.teamNamespace" (dict "root" $.root "team" .)) }}{{ end -}}
failurePolicy: Fail
matchConstraints:
  namespaceSelector:
    matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $namespaces }}}]
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: {{ toJson .operations }}, resources: [pods]}
matchConditions: {{- include "podyard.fromTaskOrScheduler" .root | nindent 2 }}
{{- end }}

{{- include "podyard.loadFiles" . }}
{{- $policies := .Values.policies }}
{{- $names := dict "nodeName" list
  "priorityClassName" ($policies.allowedPriorityClasses | default list)
  "runtimeClassName" ($policies.allowedRuntimeClasses | default list)
  "schedulerName" (append ($policies.allowedSchedulers | default list) "default-scheduler") }}
{{- $tolerations := .cache.rules.defaultTolerations }}
{{- $topologyKeys := list }}
{{- range $spec := include "podyard.configuredTaskSpecs" . | fromJsonArray }}
  {{- range $field, $allowed := $names }}
    {{- with get $spec $field }}{{ $_ := set $names $field (append $allowed .) }}{{ end }}
  {{- end }}
  {{- range $spec.tolerations }}
    {{- $tolerations = append $tolerations (printf "%s:%s" (.key | default "") (.effect | default "")) }}
  {{- end }}
  {{- range ((.affinity).podAntiAffinity).requiredDuringSchedulingIgnoredDuringExecution }}
    {{- if or .namespaces (hasKey . "namespaceSelector") }}{{ $topologyKeys = append $topologyKeys .topologyKey }}{{ end }}
  {{- end }}
{{- end }}

{{- $name := printf "podyard.%s.%s.scheduling" .Release.Namespace .Release.Name }}
{{- $metadata := include "podyard.metadata" (dict "root" . "component" "admission" "name" $name "clusterScoped" true) | nindent 2 }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- $metadata }}
spec:
  {{- include "podyard.teamPodRequests" (dict "root" . "operations" (list "CREATE" "UPDATE")) | nindent 2 }}
  variables:
    # An update can add tolerations. The other fields that this policy reads are immutable.
    - name: newTolerations
      expression: >-
        (has(object.spec.tolerations) ? object.spec.tolerations : [])
        .filter(t, oldObject == null || !has(oldObject.spec.tolerations) || !oldObject.spec.tolerations.exists(old, old == t))
        .map(t, (has(t.key) ? string(t.key) : "") + ":" + (has(t.effect) ? string(t.effect) : ""))
  validations:
    - expression: >-
        variables.newTolerations.all(t, {{ uniq $tolerations | toJson }}.exists(allowed, t.startsWith(allowed)) ||
        !{{ toJson .cache.rules.reservedTolerations }}.exists(reserved, t.startsWith(reserved)))
      message: >-
        A team's pod may not tolerate every taint, or the taints of control-plane nodes and of nodes that are starting,
        unhealthy or being drained, unless placement or tasks.sizes has that toleration.
    {{- $messages := dict
      "nodeName" "A team's pod may not name its node, which would bypass the nodes' taints. Use a node selector."
      "runtimeClassName" "A team's pod may use only a RuntimeClass that policies.allowedRuntimeClasses lists."
      "schedulerName" "A team's pod may use only the default scheduler, or one that policies.allowedSchedulers lists." }}
    {{- range $field, $message := $messages }}
    - expression: >-
        oldObject != null || !has(object.spec.{{ $field }}) || object.spec.{{ $field }} in {{ get $names $field | toJson }}
      message: {{ $message }}
    {{- end }}
    # Required anti-affinity works in both directions: it keeps the pods that it selects out of a whole node or zone.
    - expression: >-
        oldObject != null || !has(object.spec.affinity) || !has(object.spec.affinity.podAntiAffinity) ||
        !has(object.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution) ||
        object.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution.all(term,
        term.topologyKey in {{ toJson $topologyKeys }} ||
        (!has(term.namespaceSelector) && (!has(term.namespaces) || term.namespaces.all(name, name == request.namespace))))
      message: A team's pod may require anti-affinity only to pods in its own namespace.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- $metadata }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
---
{{- $name = printf "podyard.%s.%s.priority" .Release.Namespace .Release.Name }}
{{- $metadata = include "podyard.metadata" (dict "root" . "component" "admission" "name" $name "clusterScoped" true) | nindent 2 }}
# Kubernetes writes the name of the cluster's default PriorityClass into a pod before any policy sees the pod.
# To recognise that class, this policy takes PriorityClasses as its parameter, and so runs once for each class.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- $metadata }}
spec:
  paramKind: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass}
  {{- include "podyard.teamPodRequests" (dict "root" . "operations" (list "CREATE")) | nindent 2 }}
  validations:
    - expression: >-
        !has(object.spec.priorityClassName) || object.spec.priorityClassName != params.metadata.name ||
        (has(params.globalDefault) && params.globalDefault) || params.metadata.name in {{ toJson $names.priorityClassName }}
      message: A team's pod may use only the cluster's default PriorityClass, or one that policies.allowedPriorityClasses lists.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- $metadata }}
spec:
  policyName: {{ quote $name }}
  # Kubernetes itself refuses a pod whose class does not exist.
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]

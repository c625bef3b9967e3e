{{- /*
A task pod of 0.1.0 reads Airflow's options from this ConfigMap when it starts, and may still be queued during the
upgrade. Helm and Argo CD would prune the ConfigMap if it were not rendered, so it stays, with the options of 0.1.0's
image. No pod of this version reads it. Delete this file when upgrades from 0.1.0 are no longer supported.
*/}}
{{- range $team := .Values.teams }}
{{- $executors := printf "podyard.execution.no_team.NoTeamExecutor;%s=KubernetesExecutor:podyard.execution.pod_executor.PodExecutor" $team.name }}
{{- if $.Values.tasks.runner.enabled }}{{ $executors = print $executors ",runner:podyard.execution.runner_executor.RunnerExecutor" }}{{ end }}
{{- $bundle := dict "name" $team.name "team_name" $team.name "classpath" "podyard.delivery.bundle.HubBundle" "kwargs" dict }}
{{- $core := dict "executor" $executors "execution_api_server_url" (include "podyard.executionApi" $) "default_task_retries" $.Values.policies.defaultRetries }}
{{- $config := $.Files.Get "files/previous-task-options.yaml" | fromYaml }}
{{- include "podyard.patch" (list $config (dict "core" $core "dag_processor" (dict "dag_bundle_config_list" (toJson (list $bundle))))) }}
{{- include "podyard.patch" (list $config (deepCopy $.Values.airflow.config)) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: podyard-task, namespace: {{ include "podyard.teamNamespace" (list $ $team) | quote }}}
data:
  AIRFLOW_CONFIG: /dev/null
  {{- include "podyard.options" (list "" $config) | indent 2 }}
{{- end }}

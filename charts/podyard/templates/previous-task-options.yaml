{{- /*
A task pod of 0.1.0 reads Airflow's options from this ConfigMap when it starts, and may still be queued during the
upgrade. Helm and Argo CD would prune the ConfigMap if it were not rendered, so it stays, with the options of 0.1.0's
image. No pod of this version reads it. Delete this file when upgrades from 0.1.0 are no longer supported.
*/}}
{{- /* The options differ between teams only in the team's name, so they are rendered once. */}}
{{- $name := "PODYARD_TEAM_NAME" }}
{{- $executors := printf "podyard.execution.no_team.NoTeamExecutor;%s=KubernetesExecutor:podyard.execution.pod_executor.PodExecutor" $name }}
{{- if .Values.tasks.runner.enabled }}{{ $executors = print $executors ",runner:podyard.execution.runner_executor.RunnerExecutor" }}{{ end }}
{{- $bundle := dict "name" $name "team_name" $name "classpath" "podyard.delivery.bundle.HubBundle" "kwargs" dict }}
{{- $core := dict "executor" $executors "execution_api_server_url" (include "podyard.executionApiUrl" .) "default_task_retries" .Values.policies.defaultRetries }}
{{- $options := .Files.Get "files/previous-task-options.yaml" | fromYaml }}
{{- include "podyard.merge" (dict "target" $options "patch" (dict "core" $core "dag_processor" (dict "dag_bundle_config_list" (toJson (list $bundle))))) }}
{{- include "podyard.merge" (dict "target" $options "patch" (deepCopy .Values.airflow.config)) }}
{{- $data := set (include "podyard.optionVariables" (dict "options" $options) | fromJson) "AIRFLOW_CONFIG" "/dev/null" | toYaml }}
{{- range $team := .Values.teams }}
{{- $namespace := include "podyard.teamNamespace" (dict "root" $ "team" $team) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podyard.metadata" (dict "root" $ "component" "task" "name" "podyard-task" "namespace" $namespace) | nindent 2 }}
data: {{- replace $name $team.name $data | nindent 2 }}
{{- end }}

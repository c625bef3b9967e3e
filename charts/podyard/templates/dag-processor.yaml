{{- define "podyard.dagProcessor" -}}
spec:
  containers:
    - name: base
      args: [python, -m, podyard.airflow_command, dag-processor]
      {{- include "podyard.heartbeatProbes" . | nindent 6 }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podyard.metadata" (list . "dag-processor") | nindent 2 }}
spec:
  replicas: 1
  # Two at once could write different versions of a DAG in turn.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "podyard.selector" (list . "dag-processor") | nindent 6 }}
  template: {{- include "podyard.airflowPod" (list . "dag-processor" (include "podyard.dagProcessor" .)) | nindent 4 }}

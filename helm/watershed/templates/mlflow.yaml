{{- if not .Values.mlflow.external }}
{{- $id := list . "mlflow" }}
{{- include "service" (append $id 5000) }}
---
{{ include "statefulSet" $id }}
      containers:
      - name: mlflow
        image: {{ .Values.mlflow.image }}
        command: [mlflow, server, --host=0.0.0.0, --port=5000, --workers=1]
        args:
        - --backend-store-uri=sqlite:////mnt/data/mlflow.db
        - --artifacts-destination=/mnt/data/artifacts
        - --allowed-hosts={{ include "host" $id }}:5000,localhost:*,127.0.0.1:*
        {{- include "container" .Values.mlflow | nindent 8 }}
        ports: [{containerPort: 5000}]
        readinessProbe: {httpGet: {port: 5000, path: /health}}
        env: {{- include "env" (dict "MLFLOW_DISABLE_TELEMETRY" "true" "MLFLOW_SERVER_ENABLE_JOB_EXECUTION" "false" "HOME" "/tmp") | nindent 8 }}
        volumeMounts: {{- include "mounts" (list "data") | nindent 8 }}
      volumes: {{- include "volumes" (list . list) | nindent 6 }}
{{- end }}

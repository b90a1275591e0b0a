{{- $id := list . "coordinator" }}
{{- $own := include "settings" $id | fromJson }}
{{- $volumes := list "scratch" "models" "ca" "tls" "tokens" }}
{{- $env := dict
  "WATERSHED_API_ADDRESS" "0.0.0.0:50051"
  "WATERSHED_TLS_CERT_FILE" "/mnt/tls/tls.crt"
  "WATERSHED_TLS_KEY_FILE" "/mnt/tls/tls.key"
  "WATERSHED_TOKENS" "/mnt/tokens"
  "WATERSHED_MODELS" .Values.allow.models
  "WATERSHED_DATASETS" .Values.allow.datasets
  "WATERSHED_UTILITY_TASKS" .Values.allow.utilityTasks
  "WATERSHED_MODEL_UPLOADS" .Values.allow.modelUploads
  "MLFLOW_TRACKING_URI" (include "mlflowUri" .) }}
{{- $env = merge $env (include "endpointEnv" . | fromJson) }}
{{- include "service" (append $id 50051) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "metadata" $id | nindent 2 }}
spec:
  # There is one. Workers go on while it restarts, and it finds their results in the store.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "selector" $id | nindent 6 }}
  template:
    metadata:
      labels: {{- include "selector" $id | nindent 8 }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec: {{- include "pod" (list . $own) | nindent 6 }}
      {{- include "serviceAccount" $id | nindent 6 }}
      containers:
      - name: coordinator
        image: {{ $own.image }}
        args: [serve, coordinator]
        {{- include "container" (pick $own "resources") | nindent 8 }}
        {{- include "serviceProbes" . | nindent 8 }}
        ports: {{- include "servicePorts" . | nindent 8 }}
        - {name: api, containerPort: 50051}
        env: {{- include "serviceEnv" (list . "coordinator" (mergeOverwrite $env $own.env)) | nindent 8 }}
        {{- include "hubEnv" . | nindent 8 }}
        volumeMounts: {{- include "mounts" $volumes | nindent 8 }}
      volumes: {{- include "volumes" (list . $volumes) | nindent 6 }}

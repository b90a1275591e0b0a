{{- $id := list . "provision" }}
{{- $own := include "settings" (list . "coordinator") | fromJson }}
{{- $volumes := concat (list "scratch" "ca") (ternary (list "credentials") list (empty .Values.minio.external)) }}
# Not a hook: `helm install --wait` would wait for workers that are waiting for this.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "name" $id }}-{{ .Release.Revision }}
  labels: {{- include "selector" $id | nindent 4 }}
spec:
  template:
    metadata:
      labels: {{- include "selector" $id | nindent 8 }}
    spec: {{- include "pod" (list . $own) | nindent 6 }}
      {{- include "serviceAccount" $id | nindent 6 }}
      restartPolicy: OnFailure
      containers:
      - name: provision
        image: {{ $own.image }}
        args: [provision{{ if not .Values.minio.external }}, --users, /mnt/credentials{{ end }}]
        {{- include "container" (pick $own "resources") | nindent 8 }}
        ports: {{- include "servicePorts" . | nindent 8 }}
        env: {{- include "serviceEnv" (list . "admin" .Values.env) | nindent 8 }}
        volumeMounts: {{- include "mounts" $volumes | nindent 8 }}
      volumes: {{- include "volumes" (list . $volumes) | nindent 6 }}

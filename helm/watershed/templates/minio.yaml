{{- if not .Values.minio.external }}
{{- $id := list . "minio" }}
{{- $credentials := include "secret" (list . "credentials") }}
{{- include "service" (append $id 9000) }}
---
{{ include "statefulSet" $id }}
      containers:
      - name: minio
        image: {{ .Values.minio.image }}
        args: [server, /mnt/data, --address, "0.0.0.0:9000", --certs-dir, /mnt/certs]
        {{- include "container" .Values.minio | nindent 8 }}
        ports: [{containerPort: 9000}]
        readinessProbe: {httpGet: {port: 9000, path: /minio/health/ready, scheme: HTTPS}}
        env: {{- include "env" (dict "MINIO_UPDATE" "off" "MINIO_BROWSER" "off" "HOME" "/tmp") | nindent 8 }}
        {{- include "fromSecret" (list "MINIO_ROOT_USER" $credentials "s3-user-admin") | nindent 8 }}
        {{- include "fromSecret" (list "MINIO_ROOT_PASSWORD" $credentials "s3-secret-admin") | nindent 8 }}
        volumeMounts: {{- include "mounts" (list "data" "certs") | nindent 8 }}
      volumes: {{- include "volumes" (list . list) | nindent 6 }}
      - name: certs
        secret:
          secretName: {{ include "secret" (list . "tls") }}
          defaultMode: 0440
          items: [{key: tls.crt, path: public.crt}, {key: tls.key, path: private.key}, {key: ca.crt, path: CAs/ca.crt}]
{{- end }}

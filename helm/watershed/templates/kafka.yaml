{{- if not .Values.kafka.external }}
{{- if ne (print .Values.kafka.protocol .Values.kafka.mechanism) "SASL_SSLSCRAM-SHA-512" }}
{{- fail "The bundled Kafka takes only SASL_SSL with SCRAM-SHA-512. Set kafka.external for another." }}
{{- end }}
{{- $id := list . "kafka" }}
{{- include "service" (append $id 9092) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "metadata" $id | nindent 2 }}
data:
  server.properties: |
    {{- tpl (.Files.Get "files/kafka.properties") . | nindent 4 }}
---
{{ include "statefulSet" $id }}
      initContainers:
      # Kafka reads a PEM key only as PKCS #8.
      - name: keystore
        image: {{ include "coordinatorImage" . }}
        command:
        - sh
        - -ec
        - (openssl pkcs8 -topk8 -nocrypt -in /mnt/tls/tls.key; cat /mnt/tls/tls.crt) > /mnt/scratch/keystore.pem
        {{- include "container" .Values.kafka | nindent 8 }}
        volumeMounts: {{- include "mounts" (list "tls" "scratch") | nindent 8 }}
      - name: format
        image: {{ .Values.kafka.image }}
        command: [java, -cp, /opt/kafka/libs/*, kafka.tools.StorageTool, format, --ignore-formatted]
        args:
        - --cluster-id=d2F0ZXJzaGVkLWthZmthIQ
        - --config=/mnt/config/server.properties
        - --add-scram=SCRAM-SHA-512=[name={{ .Values.kafka.user }},password=$(PASSWORD)]
        {{- include "container" .Values.kafka | nindent 8 }}
        env: {{- include "fromSecret" (list "PASSWORD" (include "secret" (list . "credentials")) "kafka-password") | nindent 8 }}
        volumeMounts: {{- include "mounts" (list "config" "data") | nindent 8 }}
      containers:
      - name: kafka
        image: {{ .Values.kafka.image }}
        command: [java, -Xmx512m, -cp, /opt/kafka/libs/*, kafka.Kafka, /mnt/config/server.properties]
        {{- include "container" .Values.kafka | nindent 8 }}
        ports: [{containerPort: 9092}, {containerPort: 9093}, {containerPort: 9094}]
        readinessProbe: {tcpSocket: {port: 9092}}
        volumeMounts: {{- include "mounts" (list "config" "data" "scratch") | nindent 8 }}
      volumes: {{- include "volumes" (list . (list "tls" "scratch")) | nindent 6 }}
      - {name: config, configMap: {name: {{ include "name" $id }}}}
{{- end }}

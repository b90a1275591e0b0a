{{- with .Values.marker }}
{{- if .enabled }}
{{- $id := list $ "marker" }}
{{- $own := include "settings" $id | fromJson }}
{{- $claim := required "Set marker.claim to a claim that holds the ledger." .claim }}
{{- $keys := required "Set marker.keysSecret to a Secret with the owner's NAME.key file." .keysSecret }}
{{- $key := required "Set marker.key to the name of the key file in marker.keysSecret." .key }}
{{- $ledger := required "Set marker.ledger to the ledger's path on marker.claim." .ledger }}
{{- $token := required "Set marker.tokenSecret to a Secret with the entry \"token\"." .tokenSecret }}
{{- $mounts := list "models" "keys" "token" "ledger" }}
{{- if .glossary }}{{ $mounts = append $mounts "glossary" }}{{ end }}
{{- if .tlsSecret }}{{ $mounts = append $mounts "tls" }}{{ end }}
{{- $sharedMemory := ternary (list "shm") list (gt (int $own.gpus) 0) }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .tlsSecret) }}
{{- include "service" (append $id 8080) }}
{{- with .glossary }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "metadata" $id | nindent 2 }}
data:
  glossary.yaml: {{ toYaml . | quote }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "metadata" $id | nindent 2 }}
spec:
  # The ledger is one SQLite file, and a new pod cannot attach a ReadWriteOnce claim that the old one holds.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "selector" $id | nindent 6 }}
  template:
    metadata:
      labels: {{- include "selector" $id | nindent 8 }}
      # The glossary is read at startup, so a change must restart the pod.
      annotations: {checksum/glossary: {{ toJson .glossary | sha256sum | quote }}}
    spec: {{- include "pod" (list $ $own) | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $own.drainSeconds 10 }}
      containers:
      - name: marker
        image: {{ $own.image }}
        args:
        - serve-marker
        - {{ printf "--key=/mnt/keys/%s" $key | quote }}
        - {{ printf "--ledger=/mnt/ledger/%s" $ledger | quote }}
        - --token-file=/mnt/token/token
        - --host=0.0.0.0
        - --port=8080
        - --precision={{ .precision }}
        - --max-body-bytes={{ int .maxBodyBytes }}
        - --max-pending={{ int .maxPending }}
        - --drain-seconds={{ int $own.drainSeconds }}
        {{- if .glossary }}
        - --glossary=/mnt/glossary/glossary.yaml
        {{- end }}
        {{- if .tlsSecret }}
        - --tls-directory=/mnt/tls
        {{- end }}
        {{- include "container" $own | nindent 8 }}
        # It listens once the model is downloaded and loaded.
        startupProbe: {httpGet: {path: /healthz, port: 8080, scheme: {{ $scheme }}}, periodSeconds: 2, failureThreshold: 300}
        readinessProbe: {httpGet: {path: /readyz, port: 8080, scheme: {{ $scheme }}}, timeoutSeconds: 5}
        livenessProbe: {httpGet: {path: /healthz, port: 8080, scheme: {{ $scheme }}}, timeoutSeconds: 10, failureThreshold: 12}
        ports: [{name: api, containerPort: 8080}]
        env: {{- include "hubEnv" $ | nindent 8 }}
        {{- include "env" $own.env | nindent 8 }}
        volumeMounts: {{- include "mounts" (concat $mounts $sharedMemory) | nindent 8 }}
      volumes: {{- include "volumes" (list $ (append $sharedMemory "models")) | nindent 6 }}
      - {name: keys, secret: {secretName: {{ $keys }}, items: [{key: {{ quote $key }}, path: {{ quote $key }}}], defaultMode: 0440}}
      - {name: token, secret: {secretName: {{ $token }}, items: [{key: token, path: token}], defaultMode: 0440}}
      - {name: ledger, persistentVolumeClaim: {claimName: {{ $claim }}}}
      {{- if .glossary }}
      - {name: glossary, configMap: {name: {{ include "name" $id }}}}
      {{- end }}
      {{- with .tlsSecret }}
      - {name: tls, secret: {secretName: {{ . }}, defaultMode: 0440}}
      {{- end }}
{{- end }}
{{- end }}

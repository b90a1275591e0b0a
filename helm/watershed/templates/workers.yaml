{{- range $stage := keys .Values.stages | sortAlpha }}
{{- $id := list $ $stage }}
{{- $own := include "settings" $id | fromJson }}
{{- $usesHub := has $stage (list "owner-partitioner" "watermarker" "attacker" "trainer" "generator") }}
{{- $hasKeys := and $.Values.secrets.keys (has $stage (list "watermarker" "scorer")) }}
{{- $volumes := list "scratch" }}
{{- $env := dict }}
{{- /* The names of Secrets, by TENANT/NAME. */}}
{{- $apiKeys := dict }}
{{- if $usesHub }}{{ $volumes = append $volumes "models" }}{{ end }}
{{- if $own.gpus }}{{ $volumes = append $volumes "shm" }}{{ end }}
{{- if eq $stage "generator" }}
{{- $volumes = append $volumes "exports" }}
{{- $_ := set $env "WATERSHED_EXPORTS" "/mnt/exports" }}
{{- $env = merge $env (include "endpointEnv" $ | fromJson) }}
{{- range $tenant, $keys := $.Values.secrets.apiKeys }}
{{- range $name, $key := $keys }}{{ $_ := set $apiKeys (printf "%s/%s" $tenant $name) $key.secret }}{{ end }}
{{- end }}
{{- if $apiKeys }}{{ $_ := set $env "WATERSHED_API_KEYS" "/mnt/apikeys" }}{{ end }}
{{- end }}
{{- if $hasKeys }}{{ $_ := set $env "WATERSHED_KEYS" "/mnt/keys" }}{{ end }}
{{- if $own.replacement }}{{ $_ := set $env "WATERSHED_REPLACEMENT" "unix:/mnt/scratch/stage.sock" }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "metadata" $id | nindent 2 }}
spec:
  {{- if not $.Values.keda.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  # A new pod cannot wait for a GPU that the old one holds.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 50%}}
  selector:
    matchLabels: {{- include "selector" $id | nindent 6 }}
  template:
    metadata:
      labels: {{- include "selector" $id | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        {{- if $own.replacement }}
        # EKS otherwise gives the service account's role to every container.
        eks.amazonaws.com/skip-containers: replacement
        {{- end }}
    spec: {{- include "pod" (list $ $own) | nindent 6 }}
      {{- include "serviceAccount" $id | nindent 6 }}
      terminationGracePeriodSeconds: {{ $own.drainSeconds }}
      {{- if $own.replacement }}
      # As a sidecar it outlives the worker's drain. It gets no credentials for Kafka or S3.
      initContainers:
      - name: replacement
        image: {{ $own.replacement }}
        restartPolicy: Always
        {{- include "container" $own | nindent 8 }}
        env:
        - {name: WATERSHED_LISTEN, value: "unix:/mnt/scratch/stage.sock"}
        {{- if $usesHub }}{{ include "hubEnv" $ | nindent 8 }}{{ end }}
        volumeMounts: {{- include "mounts" $volumes | nindent 8 }}
      {{- end }}
      containers:
      - name: worker
        image: {{ $own.image }}
        args: [serve, {{ $stage }}]
        {{- include "container" (ternary (pick $.Values.defaults "resources") $own (ne $own.replacement "")) | nindent 8 }}
        {{- include "serviceProbes" . | nindent 8 }}
        ports: {{- include "servicePorts" . | nindent 8 }}
        env: {{- include "serviceEnv" (list $ $stage (mergeOverwrite $env $own.env)) | nindent 8 }}
        {{- if $usesHub }}{{ include "hubEnv" $ | nindent 8 }}{{ end }}
        {{- if and (eq $stage "generator") $.Values.secrets.judgeApiKey }}
        {{- include "fromSecret" (list "WATERSHED_JUDGE_API_KEY" $.Values.secrets.judgeApiKey "key") | nindent 8 }}
        {{- end }}
        {{- if and (eq $stage "generator") $.Values.secrets.serverApiKey }}
        {{- include "fromSecret" (list "WATERSHED_SERVER_API_KEY" $.Values.secrets.serverApiKey "key") | nindent 8 }}
        {{- end }}
        volumeMounts: {{- include "mounts" (append $volumes "ca") | nindent 8 }}
        {{- if $hasKeys }}
        {{- range $tenant, $secret := $.Values.secrets.keys }}
        - {name: keys-{{ sha256sum $tenant | trunc 8 }}, mountPath: /mnt/keys/{{ $tenant }}, readOnly: true}
        {{- end }}
        {{- end }}
        {{- range $path, $secret := $apiKeys }}
        - {name: api-key-{{ sha256sum $path | trunc 16 }}, mountPath: /mnt/apikeys/{{ $path }}, readOnly: true}
        {{- end }}
      volumes: {{- include "volumes" (list $ (append $volumes "ca")) | nindent 6 }}
      {{- range $path, $secret := $apiKeys }}
      - name: api-key-{{ sha256sum $path | trunc 16 }}
        secret: {secretName: {{ quote $secret }}, items: [{key: key, path: key}], defaultMode: 0440}
      {{- end }}
      {{- if $hasKeys }}
      {{- range $tenant, $secret := $.Values.secrets.keys }}
      - {name: keys-{{ sha256sum $tenant | trunc 8 }}, secret: {secretName: {{ $secret }}, defaultMode: 0440}}
      {{- end }}
      {{- end }}
{{- end }}

{{/* Each helper that takes a list takes the root context first. */}}

{{- define "name" -}}
{{ printf "%s-%s" (first .).Release.Name (last .) }}
{{- end }}

{{- define "host" -}}
{{ include "name" . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "secret" -}}
{{ get (first .).Values.secrets (last .) | default (include "name" .) }}
{{- end }}

{{- define "selector" -}}
app.kubernetes.io/name: watershed
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "metadata" -}}
name: {{ include "name" . }}
labels: {{- include "selector" . | nindent 2 }}
{{- end }}

{{- define "defaultImage" -}}
{{- $root := first . -}}
{{ printf "%s/%s:%s" $root.Values.image.repository (last .) ($root.Values.image.tag | default $root.Chart.AppVersion) }}
{{- end }}

{{/* The settings of the coordinator, the marker or a stage, with the defaults filled in, as JSON. */}}
{{- define "settings" -}}
{{- $root := first . }}
{{- $own := get $root.Values.stages (last .) | default dict }}
{{- if has (last .) (list "coordinator" "marker") }}{{ $own = get $root.Values (last .) }}{{ end }}
{{- $all := deepCopy $root.Values.defaults }}
{{- range $key, $value := $own }}{{ $_ := set $all $key $value }}{{ end }}
{{- $_ := set $all "image" ($all.image | default (include "defaultImage" .)) }}
{{- $_ := set $all "env" (mergeOverwrite dict $root.Values.env $root.Values.defaults.env ($own.env | default dict)) }}
{{- if and $all.gpus (not $all.replacement) (ne (last .) "coordinator") }}
{{- /* GKE mounts the driver at this path. Triton would need a C compiler, which the images lack. */}}
{{- $gpuEnv := dict "WATERSHED_GPUS" $all.gpus "LD_LIBRARY_PATH" "/usr/local/nvidia/lib64" "TORCH_DISABLE_NATIVE_JIT" "1" }}
{{- $_ := set $all "env" (mergeOverwrite $gpuEnv $all.env) }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{- define "coordinatorImage" -}}
{{ (include "settings" (list . "coordinator") | fromJson).image }}
{{- end }}

{{- define "mlflowUri" -}}
{{ .Values.mlflow.external | default (printf "http://%s:5000" (include "host" (list . "mlflow"))) }}
{{- end }}

{{- define "kafkaServers" -}}
{{ .Values.kafka.external | default (printf "%s:9092" (include "host" (list . "kafka"))) }}
{{- end }}

{{/* The fields that every pod has. Takes its settings. */}}
{{- define "pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
- name: {{ . }}
{{- end }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "affinity" }}
{{- with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The pod's serviceAccountName, if the service has one. Takes the service. */}}
{{- define "serviceAccount" -}}
{{- $accounts := (first .).Values.serviceAccounts }}
{{- if hasKey $accounts (last .) -}}
serviceAccountName: {{ (get $accounts (last .)).name | default (include "name" .) }}
{{- end }}
{{- end }}

{{/* The fields that every container has. Takes settings with resources and gpus. */}}
{{- define "container" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- $resources := deepCopy (.resources | default dict) }}
{{- if .gpus }}{{ $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" .gpus)) }}{{ end }}
resources: {{ toJson $resources }}
{{- end }}

{{- define "env" -}}
{{- range $name, $value := . }}
- {name: {{ $name | quote }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
{{- end }}
{{- end }}

{{/* Takes the variable, the Secret and its entry. */}}
{{- define "fromSecret" -}}
- {name: {{ index . 0 }}, valueFrom: {secretKeyRef: {name: {{ index . 1 }}, key: {{ index . 2 }}}}}
{{- end }}

{{/* The variables with which the coordinator and the generator authorize an audit's endpoint, as JSON. */}}
{{- define "endpointEnv" -}}
{{- $urls := dict }}
{{- range $tenant, $keys := .Values.secrets.apiKeys }}
{{- $_ := set $urls $tenant dict }}
{{- range $name, $key := $keys }}
{{- if not (has $key.url $.Values.allow.endpoints) }}
{{- fail (printf "secrets.apiKeys.%s.%s.url is not in allow.endpoints. Add %s to that list." $tenant $name $key.url) }}
{{- end }}
{{- $_ := set (get $urls $tenant) $name $key.url }}
{{- end }}
{{- end }}
{{- dict "WATERSHED_ENDPOINTS" (toJson .Values.allow.endpoints) "WATERSHED_API_KEY_URLS" (toJson $urls) | toJson }}
{{- end }}

{{/* The environment of one of our services. Takes its S3 user, and further variables. */}}
{{- define "serviceEnv" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $credentials := include "secret" (list $root "credentials") }}
{{- $implementations := dict }}
{{- $service := index . 1 }}
{{- range $stage, $_ := $values.stages }}
{{- $replacement := (include "settings" (list $root $stage) | fromJson).replacement }}
{{- if and $replacement (has $service (list "coordinator" $stage)) }}{{ $_ := set $implementations $stage $replacement }}{{ end }}
{{- end }}
{{- $servers := $values.allow.servers }}
{{- if $values.tgi.enabled }}{{ $servers = append $servers (printf "http://%s:8080" (include "host" (list $root "tgi"))) }}{{ end }}
{{- if $values.vllm.enabled }}{{ $servers = append $servers (printf "http://%s:8080/v1" (include "host" (list $root "vllm"))) }}{{ end }}
{{- $common := dict
  "WATERSHED_CA_FILE" "/mnt/ca/ca.crt"
  "WATERSHED_SCRATCH" "/mnt/scratch"
  "WATERSHED_HEALTH_ADDRESS" "0.0.0.0:8081"
  "WATERSHED_METRICS_ADDRESS" "0.0.0.0:9090"
  "WATERSHED_KAFKA_SERVERS" (include "kafkaServers" $root)
  "WATERSHED_KAFKA_PROTOCOL" $values.kafka.protocol
  "WATERSHED_KAFKA_MECHANISM" $values.kafka.mechanism
  "WATERSHED_KAFKA_USER" $values.kafka.user
  "WATERSHED_S3_URL" ($values.minio.external | default (printf "https://%s:9000" (include "host" (list $root "minio"))))
  "WATERSHED_S3_REGION" $values.minio.region
  "WATERSHED_IMPLEMENTATIONS" $implementations
  "WATERSHED_SERVERS" (ternary $servers list (has $service (list "coordinator" "generator"))) }}
{{- include "env" (mergeOverwrite $common (last .)) }}
{{- if hasPrefix "SASL" $values.kafka.protocol }}
{{ include "fromSecret" (list "WATERSHED_KAFKA_PASSWORD" $credentials "kafka-password") }}
{{- end }}
{{- if $values.minio.staticKeys }}
{{ include "fromSecret" (list "WATERSHED_S3_ACCESS_KEY" $credentials (printf "s3-user-%s" $service)) }}
{{ include "fromSecret" (list "WATERSHED_S3_SECRET_KEY" $credentials (printf "s3-secret-%s" $service)) }}
{{- end }}
{{- end }}

{{/* The environment of a client of the API. Takes the tenant. The pod must mount the volume "ca". */}}
{{- define "clientEnv" -}}
- {name: WATERSHED_URL, value: "https://{{ include "host" (list (first .) "coordinator") }}:50051"}
- {name: WATERSHED_CA_FILE, value: /mnt/ca/ca.crt}
{{ include "fromSecret" (list "WATERSHED_TOKEN" (include "secret" (list (first .) "tokens")) (last .)) }}
{{- end }}

{{- define "hubEnv" -}}
- {name: HF_HOME, value: /mnt/models}
{{- if .Values.hub.offline }}
- {name: HF_HUB_OFFLINE, value: "1"}
{{- end }}
{{- with .Values.secrets.hubToken }}
{{ include "fromSecret" (list "HF_TOKEN" . "token") }}
{{- end }}
{{- end }}

{{- define "servicePorts" -}}
- {name: health, containerPort: 8081}
- {name: metrics, containerPort: 9090}
{{- end }}

{{- define "serviceProbes" -}}
startupProbe: {grpc: {port: 8081}, periodSeconds: 2, failureThreshold: 90}
readinessProbe: {grpc: {port: 8081, service: ready}, timeoutSeconds: 5}
livenessProbe: {grpc: {port: 8081}, timeoutSeconds: 10, failureThreshold: 12}
{{- end }}

{{/* Takes a list of volumes. Each is mounted at /mnt/NAME, but for tmp and shm. */}}
{{- define "mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- range . }}
- {name: {{ . }}, mountPath: {{ ternary "/dev/shm" (printf "/mnt/%s" .) (eq . "shm") }}}
{{- end }}
{{- end }}

{{/* Takes the same list. */}}
{{- define "volumes" -}}
{{- $root := first . }}
- {name: tmp, emptyDir: {}}
{{- range $name := last . }}
- name: {{ $name }}
  {{- $claim := get (dict "models" $root.Values.hub.cacheClaim "exports" $root.Values.exportsClaim) $name }}
  {{- if $claim }}
  persistentVolumeClaim: {claimName: {{ $claim }}}
  {{- else if eq $name "shm" }}
  emptyDir: {medium: Memory}
  {{- else if eq $name "ca" }}
  secret: {secretName: {{ include "secret" (list $root "tls") }}, items: [{key: ca.crt, path: ca.crt}]}
  {{- else if has $name (list "tls" "tokens" "credentials") }}
  secret: {secretName: {{ include "secret" (list $root $name) }}, defaultMode: 0440}
  {{- else }}
  emptyDir: {}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes the component and its port. */}}
{{- define "service" -}}
apiVersion: v1
kind: Service
metadata: {{- include "metadata" (initial .) | nindent 2 }}
spec:
  selector: {{- include "selector" (initial .) | nindent 4 }}
  ports: [{port: {{ last . }}}]
{{- end }}

{{/* All of a bundled server's StatefulSet, up to its containers. */}}
{{- define "statefulSet" -}}
{{- $own := get (first .).Values (last .) -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "name" . }}
  selector:
    matchLabels: {{- include "selector" . | nindent 6 }}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: {{ $own.storage }}}}
      {{- with (first .).Values.storageClass }}
      storageClassName: {{ . }}
      {{- end }}
  template:
    metadata:
      labels: {{- include "selector" . | nindent 8 }}
    spec: {{- include "pod" (list (first .) $own) | nindent 6 }}
{{- end }}

{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if and (or $.Values.kafka.external $.Values.minio.external $.Values.mlflow.external $.Values.allow.servers $.Values.allow.endpoints) (not .egress) }}
{{- fail "The pods could not reach your external servers. Add rules to networkPolicy.egress." }}
{{- end }}
{{- $services := concat (list "coordinator" "provision") (keys $.Values.stages | sortAlpha) }}
{{- /* Who may call each server, and on which port. */}}
{{- $callers := dict "kafka" $services "minio" $services "mlflow" (list "coordinator" "watch") "tgi" (list "generator") "vllm" (list "generator") }}
{{- $ports := dict "kafka" 9092 "minio" 9000 "mlflow" 5000 "tgi" 8080 "vllm" 8080 }}
{{- $watch := ternary (list "watch") list $.Values.watch.enabled }}
{{- $marker := ternary (list "marker") list $.Values.marker.enabled }}
{{- range $component := concat $services $watch $marker (keys $callers | sortAlpha) }}
{{- $id := list $ $component }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "metadata" $id | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "selector" $id | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
  {{- if has $component $services }}
  - {ports: [{port: 9090}], from: {{ toJson $.Values.networkPolicy.metricsFrom }}}
  {{- else if eq $component "marker" }}
  - {ports: [{port: 8080}], from: {{ toJson $.Values.networkPolicy.markerFrom }}}
  {{- else if ne $component "watch" }}
  - ports: [{port: {{ get $ports $component }}}]
    from:
    - podSelector:
        matchLabels: {{- include "selector" (list $ "") | nindent 10 }}
        matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: {{ get $callers $component | toJson }}}]
    {{- if and (eq $component "kafka") $.Values.keda.enabled }}
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ $.Values.keda.namespace }}}}
    {{- end }}
  {{- end }}
  {{- if eq $component "coordinator" }}
  - {ports: [{port: 50051}], from: {{ toJson $.Values.networkPolicy.apiFrom }}}
  {{- if and $watch $.Values.watch.tenant }}
  - ports: [{port: 50051}]
    from:
    - podSelector:
        matchLabels: {{- include "selector" (list $ "watch") | nindent 10 }}
  {{- end }}
  {{- end }}
  egress:
  - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  {{- if eq $component "watch" }}
  # Its endpoints and webhook.
  - ports: [{port: 443}]
  {{- end }}
  {{- if has $component (concat $services $watch) }}
  - to:
    - podSelector:
        matchLabels: {{- include "selector" (list $ "") | nindent 10 }}
  {{- end }}
  {{- if has $component (concat $services $watch $marker) }}
  {{- range $.Values.networkPolicy.egress }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- if and (not $.Values.hub.offline) (has $component (list "coordinator" "owner-partitioner" "watermarker" "attacker" "trainer" "generator" "tgi" "vllm" "marker")) }}
  # The Hub.
  - ports: [{port: 443}]
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

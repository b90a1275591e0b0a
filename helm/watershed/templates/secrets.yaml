{{- if not (or .Values.minio.staticKeys .Values.minio.external) }}
{{- fail "The bundled MinIO needs static keys. Set minio.external, or minio.staticKeys=true." }}
{{- end }}
{{- if and (or .Values.kafka.external (and .Values.minio.external .Values.minio.staticKeys)) (not .Values.secrets.credentials) }}
{{- fail "External Kafka or S3 needs your credentials. Set secrets.credentials." }}
{{- end }}
{{- $new := dict }}

{{- $credentials := dict "kafka-password" (randAlphaNum 32) }}
{{- range concat (list "admin" "coordinator") (keys .Values.stages) }}
{{- $_ := set $credentials (printf "s3-user-%s" .) (printf "watershed-%s" .) }}
{{- $_ := set $credentials (printf "s3-secret-%s" .) (randAlphaNum 32) }}
{{- end }}
{{- $_ := set $new "credentials" $credentials }}
{{- $_ := set $new "tokens" (dict "default" (randAlphaNum 40)) }}

{{- $hosts := list "localhost" }}
{{- range list "coordinator" "kafka" "minio" }}
{{- $hosts = concat $hosts (list (include "name" (list $ .)) (include "host" (list $ .))) }}
{{- end }}
{{- $ca := genCA "Watershed CA" 3650 }}
{{- $cert := genSignedCert "watershed" (list "127.0.0.1") $hosts 3650 $ca }}
{{- $_ := set $new "tls" (dict "own-ca.crt" $ca.Cert "tls.crt" $cert.Cert "tls.key" $cert.Key) }}

{{- range $kind, $entries := $new }}
{{- if not (get $.Values.secrets $kind) }}
{{- $id := list $ $kind }}
{{- /* An upgrade keeps what an earlier release generated. */}}
{{- range $key, $value := (lookup "v1" "Secret" $.Release.Namespace (include "name" $id)).data }}
{{- $_ := set $entries $key (b64dec $value) }}
{{- end }}
{{- if eq $kind "tls" }}{{ $_ := set $entries "ca.crt" (print (get $entries "own-ca.crt") $.Values.extraCA) }}{{ end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "metadata" $id | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range $key, $value := $entries }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
{{- end }}
{{- end }}

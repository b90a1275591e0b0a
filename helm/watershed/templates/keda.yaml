{{- if .Values.keda.enabled }}
{{- if .Values.keda.checkVersion }}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "scaledobjects.keda.sh" }}
{{- $version := dig "metadata" "labels" "app.kubernetes.io/version" "" $crd | regexFind `^v?\d+\.\d+` }}
{{- if and $version (semverCompare "<2.21" ($version | default "2.21")) }}
{{- fail (printf "KEDA %s counts expired messages as lag, so idle stages would not scale down. Upgrade to KEDA 2.21 or later." $version) }}
{{- end }}
{{- end }}
{{- $kafka := .Values.kafka }}
{{- $mechanisms := dict "SCRAM-SHA-512" "scram_sha512" "SCRAM-SHA-256" "scram_sha256" "PLAIN" "plaintext" }}
{{- $sasl := hasPrefix "SASL" $kafka.protocol }}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- include "metadata" (list . "kafka") | nindent 2 }}
spec:
  secretTargetRef:
  - {parameter: ca, name: {{ include "secret" (list . "tls") }}, key: ca.crt}
  {{- if $sasl }}
  - {parameter: password, name: {{ include "secret" (list . "credentials") }}, key: kafka-password}
  - {parameter: username, name: {{ include "name" (list . "kafka-user") }}, key: user}
---
apiVersion: v1
kind: Secret
metadata: {{- include "metadata" (list . "kafka-user") | nindent 2 }}
data: {user: {{ b64enc $kafka.user }}}
  {{- end }}
{{- range $stage := keys .Values.stages | sortAlpha }}
{{- $id := list $ $stage }}
{{- $own := include "settings" $id | fromJson }}
{{- $topic := printf "%s.%s" ($.Values.env.WATERSHED_PREFIX | default "watershed") $stage }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "metadata" $id | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "name" $id }}}
  minReplicaCount: {{ $own.replicas }}
  maxReplicaCount: {{ $own.maxReplicas }}
  triggers:
  # A running task counts as lag, so a busy stage is not scaled to nothing.
  - type: kafka
    authenticationRef: {name: {{ include "name" (list $ "kafka") }}}
    metadata:
      bootstrapServers: {{ include "kafkaServers" $ | quote }}
      topic: {{ $topic }}
      consumerGroup: {{ $topic }}
      lagThreshold: "1"
      offsetResetPolicy: earliest
      sasl: {{ ternary (get $mechanisms $kafka.mechanism) "none" $sasl }}
      tls: {{ ternary "enable" "disable" (hasSuffix "SSL" $kafka.protocol) }}
{{- end }}
{{- end }}

{{- range $service, $account := .Values.serviceAccounts }}
{{- if not $account.name }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "metadata" (list $ $service) | nindent 2 }}
  annotations: {{ $account.annotations | default dict | toJson }}
automountServiceAccountToken: false
{{- end }}
{{- end }}

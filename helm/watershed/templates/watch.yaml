{{- with .Values.watch }}
{{- if .enabled }}
{{- $id := list $ "watch" }}
{{- $own := include "settings" (list $ "coordinator") | fromJson }}
{{- $claim := required "Set watch.claim to a claim that holds the ledgers." .claim }}
{{- $keys := required "Set watch.keysSecret to a Secret of NAME.key files." .keysSecret }}
{{- $clientVolumes := ternary (list "ca") list (not (empty .tenant)) }}
{{- $ledgers := list }}
{{- range .spec.ledgers }}{{ $ledgers = append $ledgers (printf "/mnt/watch/%s" .) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "metadata" $id | nindent 2 }}
data:
  watch.yaml: {{ mergeOverwrite (deepCopy .spec) (dict "keys" "/mnt/keys" "ledgers" $ledgers "out" "/mnt/watch/history") | toYaml | quote }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "metadata" $id | nindent 2 }}
spec:
  schedule: {{ .schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A second pod could begin a second round. The next one resumes an unfinished round.
      backoffLimit: 0
      template:
        metadata:
          labels: {{- include "selector" $id | nindent 12 }}
        spec: {{- include "pod" (list $ $own) | nindent 10 }}
          restartPolicy: Never
          containers:
          - name: watch
            image: {{ $own.image }}
            args: [watch, /mnt/spec/watch.yaml, --once, --json{{ if .tenant }}, --cluster{{ end }}]
            {{- include "container" (pick $own "resources") | nindent 12 }}
            env:
            {{- include "env" (dict "MLFLOW_TRACKING_URI" (include "mlflowUri" $)) | nindent 12 }}
            {{- with .tenant }}{{ include "clientEnv" (list $ .) | nindent 12 }}{{ end }}
            {{- with .envSecret }}
            envFrom: [{secretRef: {name: {{ . }}}}]
            {{- end }}
            volumeMounts: {{- include "mounts" (concat (list "spec" "keys" "watch") $clientVolumes) | nindent 12 }}
          volumes: {{- include "volumes" (list $ $clientVolumes) | nindent 10 }}
          - {name: spec, configMap: {name: {{ include "name" $id }}}}
          - {name: keys, secret: {secretName: {{ $keys }}, defaultMode: 0440}}
          - {name: watch, persistentVolumeClaim: {claimName: {{ $claim }}}}
{{- end }}
{{- end }}

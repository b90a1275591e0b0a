{{- $id := list . "test" }}
{{- $own := include "settings" (list . "coordinator") | fromJson }}
# The API answers only once the coordinator has reached Kafka and S3.
apiVersion: v1
kind: Pod
metadata: {{- include "metadata" $id | nindent 2 }}
  annotations: {helm.sh/hook: test}
spec: {{- include "pod" (list . $own) | nindent 2 }}
  restartPolicy: Never
  containers:
  - name: test
    image: {{ $own.image }}
    args: [status]
    {{- include "container" (pick $own "resources") | nindent 4 }}
    env: {{- include "clientEnv" (list . .Values.testTenant) | nindent 4 }}
    volumeMounts: {{- include "mounts" (list "ca") | nindent 4 }}
  volumes: {{- include "volumes" (list . (list "ca")) | nindent 2 }}

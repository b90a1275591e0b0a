{{- range $server := list "tgi" "vllm" }}
{{- $own := get $.Values $server }}
{{- if $own.enabled }}
{{- $_ := required (printf "%s.enabled needs a volume that is shared with the generator. Set exportsClaim." $server) $.Values.exportsClaim }}
{{- $id := list $ $server }}
{{- $volumes := list "models" "exports" "shm" }}
{{- /* The user has no entry in /etc/passwd, and the root file system is read-only. */}}
{{- $env := dict "WANTED_FILE" "/mnt/exports/wanted.env" "HOME" "/tmp" "USER" $server }}
{{- /* Triton links against the driver. On GKE it is not in the linker's cache, which only root can update. */}}
{{- $_ := set $env "LIBRARY_PATH" "/usr/local/nvidia/lib64:/usr/local/cuda/lib64/stubs" }}
{{- $args := list }}
{{- if eq $server "tgi" }}
{{- $_ := set $env "USAGE_STATS" "off" }}
{{- $args = concat $own.launcher (list "--hostname=0.0.0.0" "--port=8080" "--enable-prefill-logprobs") }}
{{- else }}
{{- $_ := set $env "VLLM_NO_USAGE_STATS" "1" }}
{{- /* Without --generation-config=vllm, a model's own sampling defaults would apply to each request. */}}
{{- $options := list "--host=0.0.0.0" "--port=8080" "--generation-config=vllm" (printf "--tensor-parallel-size=%d" (max 1 $own.gpus)) }}
{{- $args = concat (list "bash" "-c" ($.Files.Get "files/start-vllm.sh") "start-vllm") $options $own.args }}
{{- end }}
---
{{ include "service" (append $id 8080) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "metadata" $id | nindent 2 }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "selector" $id | nindent 6 }}
  template:
    metadata:
      labels: {{- include "selector" $id | nindent 8 }}
    spec: {{- include "pod" (list $ $own) | nindent 6 }}
      containers:
      # It has no probe: it serves nothing until a task requests a model, and the generator waits for that model.
      # LD_LIBRARY_PATH is not set, because each image needs its own value.
      - name: {{ $server }}
        image: {{ $own.image | default (include "defaultImage" $id) }}
        command: [bash, -c, {{ $.Files.Get "files/follow-exports.sh" | toJson }}, follow-exports]
        args: {{ toJson $args }}
        {{- include "container" $own | nindent 8 }}
        ports: [{containerPort: 8080}]
        env: {{- include "env" $env | nindent 8 }}
        {{- include "hubEnv" $ | nindent 8 }}
        volumeMounts: {{- include "mounts" $volumes | nindent 8 }}
      volumes: {{- include "volumes" (list $ $volumes) | nindent 6 }}
{{- end }}
{{- end }}

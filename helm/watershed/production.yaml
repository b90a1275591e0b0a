# A starting point for external servers, GPUs and scaling: helm install ... -f production.yaml
image: {repository: registry.example.com/watershed}

kafka: {external: "kafka.example.com:9093"}
minio: {external: "https://s3.example.com"}
mlflow: {external: "https://mlflow.example.com"}
secrets: {credentials: watershed-credentials, tokens: watershed-tokens, hubToken: hub-token}
hub: {cacheClaim: watershed-models}

keda: {enabled: true}
stages:
  watermarker: {gpus: 1, replicas: 0}
  trainer: {gpus: 1, replicas: 0, resources: {requests: {cpu: "8", memory: 64Gi}}}
  generator: {gpus: 1, replicas: 0}

networkPolicy:
  egress:
  - to: [{ipBlock: {cidr: 10.0.0.0/8}}]
    ports: [{port: 443}, {port: 9093}]

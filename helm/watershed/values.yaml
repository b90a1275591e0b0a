# Each service runs the image REPOSITORY/NAME:TAG, which deploy/Dockerfile builds.
image:
  repository: watershed
  tag: "" # The chart's appVersion.
  pullSecrets: []

# For the coordinator and every worker. docs/operating.md lists the settings.
env: {}

# Each stage may override any of these. The coordinator takes its placement and resources from here too.
defaults:
  image: ""
  # The image of a program that stands in for the stage. It gets the stage's resources and GPUs.
  replacement: ""
  replicas: 1
  # The most replicas, with keda.enabled. `replicas` is then the fewest, and may be 0.
  maxReplicas: 8
  resources: {requests: {cpu: 250m, memory: 1Gi}}
  # A worker that runs models does not start unless torch can use this many GPUs.
  gpus: 0
  nodeSelector: {}
  tolerations: []
  affinity: {}
  env: {}
  # After SIGTERM a worker has this long to finish its task, or to save a checkpoint.
  drainSeconds: 600

stages:
  owner-partitioner: {}
  watermarker: {resources: {requests: {cpu: "2", memory: 6Gi}}}
  attacker: {resources: {requests: {cpu: "1", memory: 4Gi}}}
  trainer: {resources: {requests: {cpu: "2", memory: 8Gi}}}
  generator: {resources: {requests: {cpu: "2", memory: 4Gi}}}
  scorer: {}
  evaluator: {}

coordinator: {}

# What a submitted spec or workload may name.
allow:
  # Patterns of Hub ids.
  models: [HuggingFaceTB/*, sentence-transformers/*, distilbert/*]
  datasets: []
  # Patterns of lm-evaluation-harness's own tasks. Each fetches its data from the Hub.
  utilityTasks: []
  # A model's own configuration can name files on a worker. Allow uploads only if you trust every token.
  modelUploads: false
  # URLs of model servers and judges, beside the bundled TGI and vLLM.
  servers: []
  # Base URLs of the APIs that `audit --cluster` may query, such as https://api.openai.com/v1.
  endpoints: []

# Existing Secrets. The first three are generated at random when left empty, and kept on uninstall.
secrets:
  # kafka-password; s3-user-NAME and s3-secret-NAME for admin, coordinator and each stage.
  credentials: ""
  # One entry for each tenant, holding its token.
  tokens: ""
  # ca.crt, tls.crt and tls.key, for the coordinator and the bundled Kafka and MinIO.
  tls: ""
  # By tenant, a Secret of its NAME.key files. Only the watermarker and the scorer mount them.
  keys: {}
  # By tenant and key name: {secret: a Secret with the entry "key", url: one of allow.endpoints}.
  # Only the generator mounts them, and it sends each to that URL alone.
  apiKeys: {}
  # With the entry "token".
  hubToken: ""
  # With the entry "key", for the servers under allow.servers.
  serverApiKey: ""
  # The same, for a judge.
  judgeApiKey: ""

# Service accounts, by service: provision, coordinator or a stage. `name` selects an existing one. Otherwise the
# chart creates RELEASE-SERVICE with `annotations`, such as eks.amazonaws.com/role-arn.
serviceAccounts: {}

# PEM certificates to trust as well, when the chart generates its own.
extraCA: ""

hub:
  # Use only the models that are in the cache.
  offline: false
  # A ReadWriteMany claim for the model cache. With none, each pod downloads for itself.
  cacheClaim: ""

# A ReadWriteMany claim from which model servers load trained weights. TGI and vLLM need one.
exportsClaim: ""

# Each bundled server is one node, for a trial. Name an external one to switch it off.
kafka:
  external: "" # HOST:PORT,HOST:PORT
  protocol: SASL_SSL
  mechanism: SCRAM-SHA-512
  user: watershed
  image: apache/kafka:4.3.1
  storage: 10Gi
  resources: {requests: {cpu: 250m, memory: 1Gi}}

minio:
  external: "" # The URL of any S3.
  region: us-east-1
  # With false, services take credentials for an external S3 from their environment, such as `serviceAccounts`.
  staticKeys: true
  image: pgsty/silo:RELEASE.2026-09-16T00-00-00Z
  storage: 100Gi
  resources: {requests: {cpu: 250m, memory: 512Mi}}

mlflow:
  external: "" # A tracking URI.
  image: ghcr.io/mlflow/mlflow:v3.18.0
  storage: 10Gi
  resources: {requests: {cpu: 250m, memory: 1Gi}}

storageClass: ""

# Each model server serves the model that the generator requests, and restarts when that changes.
tgi:
  enabled: false
  # By default REPOSITORY/tgi:TAG, which deploy/tgi.Dockerfile builds. The upstream image runs only as root.
  image: ""
  launcher: [/tgi-entrypoint.sh]
  gpus: 1
  resources: {requests: {cpu: "2", memory: 16Gi}}

vllm:
  enabled: false
  image: vllm/vllm-openai:v0.36.0
  # Further options of `vllm serve`, such as --max-model-len=4096.
  args: []
  gpus: 1
  resources: {requests: {cpu: "2", memory: 16Gi}}

networkPolicy:
  enabled: true
  # Peers that may call the API, call the marker, and read metrics. An empty list means anyone.
  apiFrom: []
  markerFrom: []
  metricsFrom: []
  # Rules that reach external Kafka, S3, MLflow and model servers.
  egress: []

# Audits endpoints on a schedule, in the coordinator's image. docs/watching.md has the steps.
watch:
  enabled: false
  schedule: "0 3 * * *"
  # A Secret of the owners' NAME.key files.
  keysSecret: ""
  # A claim with the ledgers and the keys' tokenizer files. The history goes there too.
  claim: ""
  # A Secret whose entries become environment variables: API keys, and the webhook's URL.
  envSecret: ""
  # If set, the generator sends the queries, with this tenant's secrets.apiKeys, to allow.endpoints.
  tenant: ""
  # A watch's spec, less `keys` and `out`. Its ledgers are relative to the claim.
  spec: {}

# Marks single articles over HTTP, on port 8080. docs/publishing.md has the steps.
# It may also override image, gpus, nodeSelector, tolerations, affinity and env of `defaults`.
marker:
  enabled: false
  # A Secret of NAME.key files, and the one to use. Only that one is mounted.
  keysSecret: ""
  key: ""
  # A claim, and the ledger's path on it. The key's tokenizer file must be beside the ledger.
  claim: ""
  ledger: ""
  # A Secret with the entry "token", which callers send as a bearer token.
  tokenSecret: ""
  # A Secret with tls.crt and tls.key. With none, the marker serves plain HTTP.
  tlsSecret: ""
  # The content of a glossary file.
  glossary: {}
  precision: auto
  maxBodyBytes: 250000
  maxPending: 8
  drainSeconds: 120
  resources: {requests: {cpu: "2", memory: 3Gi}}

# Scales each stage on its consumer lag. KEDA 2.21 or later must be installed.
keda:
  enabled: false
  namespace: keda
  # Reads the version label of KEDA's CRD. Set it to false if Helm's user may not read CRDs.
  checkVersion: true

# The tenant whose token `helm test` uses.
testTenant: default

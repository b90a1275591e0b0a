# The whole stack on one machine:
#   deploy/compose-secrets && docker compose up --build
# Add `--profile gpu` for TGI, or `--profile vllm` for vLLM. Traffic stays on Compose's own network and has no
# TLS. Only the API and MLflow are published, on loopback.
name: watershed

x-environment: &environment
  WATERSHED_KAFKA_SERVERS: kafka:9092
  WATERSHED_KAFKA_PROTOCOL: SASL_PLAINTEXT
  WATERSHED_KAFKA_MECHANISM: PLAIN
  WATERSHED_KAFKA_PASSWORD: ${KAFKA_PASSWORD:?Run deploy/compose-secrets}
  WATERSHED_S3_URL: http://minio:9000
  WATERSHED_SERVERS: '["http://tgi:8080", "http://vllm:8080/v1"]'
  WATERSHED_SCRATCH: /mnt/scratch
  HF_HOME: /mnt/models

x-service: &service
  restart: unless-stopped
  stop_grace_period: 10m
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  depends_on: {provision: {condition: service_completed_successfully}}

services:
  coordinator:
    <<: *service
    image: watershed/coordinator:0.1.0
    build: {context: ., dockerfile: deploy/Dockerfile, args: {STAGE: coordinator}}
    command: [serve, coordinator]
    environment:
      <<: *environment
      WATERSHED_S3_ACCESS_KEY: watershed-coordinator
      WATERSHED_S3_SECRET_KEY: ${S3_COORDINATOR:?}
      HF_TOKEN:
      WATERSHED_API_ADDRESS: 0.0.0.0:50051
      WATERSHED_PLAINTEXT: "true"
      WATERSHED_TOKENS: /run/secrets
      WATERSHED_MODELS: '["HuggingFaceTB/*", "sentence-transformers/*", "distilbert/*"]'
      MLFLOW_TRACKING_URI: http://mlflow:5000
    volumes: [models:/mnt/models]
    secrets: [{source: token, target: default}]
    ports: ["127.0.0.1:50051:50051"]

  owner-partitioner:
    <<: *service
    image: watershed/owner-partitioner:0.1.0
    build: {context: ., dockerfile: deploy/Dockerfile, args: {STAGE: owner-partitioner}}
    command: [serve, owner-partitioner]
    environment:
      <<: *environment
      WATERSHED_S3_ACCESS_KEY: watershed-owner-partitioner
      WATERSHED_S3_SECRET_KEY: ${S3_OWNER_PARTITIONER:?}
      HF_TOKEN:
    volumes: [models:/mnt/models]

  watermarker:
    <<: *service
    image: watershed/watermarker:0.1.0
    build: {context: ., dockerfile: deploy/Dockerfile, args: {STAGE: watermarker}}
    command: [serve, watermarker]
    environment:
      <<: *environment
      WATERSHED_S3_ACCESS_KEY: watershed-watermarker
      WATERSHED_S3_SECRET_KEY: ${S3_WATERMARKER:?}
      HF_TOKEN:
      WATERSHED_KEYS: /mnt/keys
    volumes: [models:/mnt/models, keys:/mnt/keys:ro]

  attacker:
    <<: *service
    image: watershed/attacker:0.1.0
    build: {context: ., dockerfile: deploy/Dockerfile, args: {STAGE: attacker}}
    command: [serve, attacker]
    environment:
      <<: *environment
      WATERSHED_S3_ACCESS_KEY: watershed-attacker
      WATERSHED_S3_SECRET_KEY: ${S3_ATTACKER:?}
      HF_TOKEN:
    volumes: [models:/mnt/models]

  trainer:
    <<: *service
    image: watershed/trainer:0.1.0
    build: {context: ., dockerfile: deploy/Dockerfile, args: {STAGE: trainer}}
    command: [serve, trainer]
    environment:
      <<: *environment
      WATERSHED_S3_ACCESS_KEY: watershed-trainer
      WATERSHED_S3_SECRET_KEY: ${S3_TRAINER:?}
      HF_TOKEN:
    volumes: [models:/mnt/models]

  generator:
    <<: *service
    image: watershed/generator:0.1.0
    build: {context: ., dockerfile: deploy/Dockerfile, args: {STAGE: generator}}
    command: [serve, generator]
    environment:
      <<: *environment
      WATERSHED_S3_ACCESS_KEY: watershed-generator
      WATERSHED_S3_SECRET_KEY: ${S3_GENERATOR:?}
      HF_TOKEN:
      WATERSHED_EXPORTS: /mnt/exports
    volumes: [models:/mnt/models, exports:/mnt/exports]

  scorer:
    <<: *service
    image: watershed/scorer:0.1.0
    build: {context: ., dockerfile: deploy/Dockerfile, args: {STAGE: scorer}}
    command: [serve, scorer]
    environment:
      <<: *environment
      WATERSHED_S3_ACCESS_KEY: watershed-scorer
      WATERSHED_S3_SECRET_KEY: ${S3_SCORER:?}
      WATERSHED_KEYS: /mnt/keys
    volumes: [keys:/mnt/keys:ro]

  evaluator:
    <<: *service
    image: watershed/evaluator:0.1.0
    build: {context: ., dockerfile: deploy/Dockerfile, args: {STAGE: evaluator}}
    command: [serve, evaluator]
    environment:
      <<: *environment
      WATERSHED_S3_ACCESS_KEY: watershed-evaluator
      WATERSHED_S3_SECRET_KEY: ${S3_EVALUATOR:?}

  provision:
    image: watershed/coordinator:0.1.0
    build: {context: ., dockerfile: deploy/Dockerfile, args: {STAGE: coordinator}}
    command: [provision, --users, /run/secrets]
    environment:
      <<: *environment
      WATERSHED_S3_ACCESS_KEY: watershed-admin
      WATERSHED_S3_SECRET_KEY: ${S3_ADMIN:?}
    secrets:
    - s3-secret-coordinator
    - s3-secret-owner-partitioner
    - s3-secret-watermarker
    - s3-secret-attacker
    - s3-secret-trainer
    - s3-secret-generator
    - s3-secret-scorer
    - s3-secret-evaluator
    depends_on: [kafka, minio]

  kafka:
    image: ${KAFKA_IMAGE:-apache/kafka:4.3.1}
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: CLIENT://:9092,SELF://127.0.0.1:9093,CONTROLLER://127.0.0.1:9094
      KAFKA_ADVERTISED_LISTENERS: CLIENT://kafka:9092,SELF://127.0.0.1:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CLIENT:SASL_PLAINTEXT,SELF:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: SELF
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9094
      KAFKA_SASL_ENABLED_MECHANISMS: PLAIN
      KAFKA_LISTENER_NAME_CLIENT_PLAIN_SASL_JAAS_CONFIG: >-
        org.apache.kafka.common.security.plain.PlainLoginModule required user_watershed="${KAFKA_PASSWORD:?}";
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes: [kafka:/var/lib/kafka/data]

  minio:
    image: ${MINIO_IMAGE:-pgsty/silo:RELEASE.2026-09-16T00-00-00Z}
    restart: unless-stopped
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: watershed-admin
      MINIO_ROOT_PASSWORD: ${S3_ADMIN:?}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    volumes: [minio:/data]

  mlflow:
    image: ${MLFLOW_IMAGE:-ghcr.io/mlflow/mlflow:v3.18.0}
    restart: unless-stopped
    command: >-
      mlflow server --host=0.0.0.0 --backend-store-uri=sqlite:////data/mlflow.db
      --artifacts-destination=/data/artifacts --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
    environment: {MLFLOW_DISABLE_TELEMETRY: "true"}
    volumes: [mlflow:/data]
    ports: ["127.0.0.1:5000:5000"]

  tgi:
    profiles: [gpu]
    image: ${TGI_IMAGE:-ghcr.io/huggingface/text-generation-inference:3.3.5}
    entrypoint: [bash, /follow-exports.sh, /tgi-entrypoint.sh]
    command: [--hostname=0.0.0.0, --port=8080, --enable-prefill-logprobs]
    environment:
      WANTED_FILE: /mnt/exports/wanted.env
      USAGE_STATS: "off"
      HF_TOKEN:
    shm_size: 1g
    volumes:
    - exports:/mnt/exports:ro
    - tgi:/data
    - ./helm/watershed/files/follow-exports.sh:/follow-exports.sh:ro
    depends_on: [generator]
    deploy: {resources: {reservations: {devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]}}}

  vllm:
    profiles: [vllm]
    image: ${VLLM_IMAGE:-vllm/vllm-openai:v0.36.0}
    entrypoint: [bash, /follow-exports.sh, bash, /start-vllm.sh]
    command: [--host=0.0.0.0, --port=8080, --generation-config=vllm]
    environment:
      WANTED_FILE: /mnt/exports/wanted.env
      VLLM_NO_USAGE_STATS: "1"
      HF_HOME: /data
      HF_TOKEN:
    shm_size: 1g
    volumes:
    - exports:/mnt/exports:ro
    - vllm:/data
    - ./helm/watershed/files/follow-exports.sh:/follow-exports.sh:ro
    - ./helm/watershed/files/start-vllm.sh:/start-vllm.sh:ro
    depends_on: [generator]
    deploy: {resources: {reservations: {devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]}}}

secrets:
  token: {environment: WATERSHED_TOKEN}
  s3-secret-coordinator: {environment: S3_COORDINATOR}
  s3-secret-owner-partitioner: {environment: S3_OWNER_PARTITIONER}
  s3-secret-watermarker: {environment: S3_WATERMARKER}
  s3-secret-attacker: {environment: S3_ATTACKER}
  s3-secret-trainer: {environment: S3_TRAINER}
  s3-secret-generator: {environment: S3_GENERATOR}
  s3-secret-scorer: {environment: S3_SCORER}
  s3-secret-evaluator: {environment: S3_EVALUATOR}

volumes: {exports: {}, kafka: {}, keys: {}, minio: {}, mlflow: {}, models: {}, tgi: {}, vllm: {}}

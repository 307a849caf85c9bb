# Run deploy/setup once, then: docker compose up --detach --build --wait
# This file alone runs on a CPU. deploy/setup adds deploy/gpu.yml where it finds a GPU. See docs/deployment.md.
name: gaitway

x-server: &server
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # Rotated, unlike the default.

x-health: &health
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 120s

x-gaitway: &gaitway
  <<: *server
  build:
    context: .
    target: service
  init: true
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 30s
  volumes:
    - data:/data
    - ledger:/ledger
    - backups:/backups
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
    qdrant: { condition: service_healthy }
    triton: { condition: service_healthy }
  # Further GAITWAY_* settings, such as limits, for the API and the workers alike.
  env_file:
    - path: deploy/settings.env
      required: false

# Docker may hand containers the host's web proxy, which must never carry the stack's own calls.
x-direct: &direct
  no_proxy: 127.0.0.1,api,prometheus,qdrant,triton

x-parts: &parts
  <<: *direct
  GAITWAY_HOST: 0.0.0.0
  GAITWAY_DATA: /data
  GAITWAY_LEDGER: /ledger
  GAITWAY_DATABASE_URL: postgresql://gaitway:${POSTGRES_PASSWORD:?run deploy/setup first}@postgres:5432/gaitway
  GAITWAY_REDIS_URL: redis://:${REDIS_PASSWORD:?run deploy/setup first}@redis:6379/0
  GAITWAY_QDRANT_URL: http://qdrant:6334
  GAITWAY_QDRANT_API_KEY: ${QDRANT_API_KEY:?run deploy/setup first}
  GAITWAY_TRITON_URL: triton:8001

services:
  api:
    <<: *gaitway
    command: [serve]
    environment:
      <<: *parts
      GAITWAY_PORT: "8000"
      GAITWAY_GRPC_PORT: "50051"
      GAITWAY_ADMIN_KEY: ${GAITWAY_ADMIN_KEY:?run deploy/setup first}
      # It keeps the jobs of sequence files, which take less time than handing them over.
      GAITWAY_VIDEO_WORKERS: "0"
      GAITWAY_STUDY_WORKERS: "0"
    ports:
      - 127.0.0.1:${API_PORT:-8000}:8000
      - 127.0.0.1:${GRPC_PORT:-50051}:50051
    networks: [front, stores, encoder, metrics]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *gaitway
    command: [worker]
    environment:
      <<: *parts
      GAITWAY_METRICS_PORT: "9100"
    networks: [stores, encoder, metrics]
    deploy:
      replicas: ${WORKERS:-1}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/metrics')"]

  # It has no volume: a worker sends it each bundle that it lacks.
  triton:
    <<: *server
    build:
      context: .
      target: triton
    command:
      - --model-repository=/models
      - --model-control-mode=explicit
      - --http-address=127.0.0.1
      - --http-port=8000
      - --grpc-address=0.0.0.0
      - --grpc-port=8001
      - --metrics-address=0.0.0.0
      - --metrics-port=8002
    environment:
      <<: *direct
      GAITWAY_ENCODER_DEVICE: cpu
    init: true
    read_only: true
    tmpfs: [/tmp]
    shm_size: 2gb
    networks: [encoder]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/v2/health/live')"]

  qdrant:
    <<: *server
    image: qdrant/qdrant:v1.20.3-unprivileged
    environment:
      QDRANT__SERVICE__API_KEY: ${QDRANT_API_KEY:?run deploy/setup first}
      QDRANT__SERVICE__GRPC_PORT: "6334"
      QDRANT__TELEMETRY_DISABLED: "true"
    ulimits:
      nofile: 65535
    volumes: ["qdrant:/qdrant/storage"]
    networks: [stores]
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, ": > /dev/tcp/127.0.0.1/6334"] # The image has no HTTP client.

  # It has no volume: it only wakes workers, and the jobs are in PostgreSQL.
  redis:
    <<: *server
    image: redis:8.8.3-alpine
    user: redis
    command: [redis-server, --port, "6379", --save, "", --appendonly, "no", --requirepass, "${REDIS_PASSWORD:?run deploy/setup first}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run deploy/setup first}
    tmpfs: [/data]
    networks: [stores]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

  postgres:
    <<: *server
    image: postgres:15.18-bookworm
    user: postgres
    command:
      - postgres
      - --port=5432
      - --max_connections=300
      # A recycled segment of the write-ahead log would keep erased rows until it is overwritten.
      - --wal_recycle=off
      # An error's details and statement can quote a pseudonym.
      - --log_error_verbosity=terse
      - --log_min_error_statement=panic
    environment:
      POSTGRES_USER: gaitway
      POSTGRES_DB: gaitway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/setup first}
    shm_size: 256mb
    stop_grace_period: 60s
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [stores]
    healthcheck:
      <<: *health
      # Over TCP, which the image's temporary first server does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=gaitway]

  prometheus:
    <<: *server
    image: prom/prometheus:v3.13.5
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    networks: [metrics, encoder, dashboard]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *server
    image: grafana/grafana:12.4.15 # From 13.2, the Prometheus source is a plugin that it updates over the internet.
    environment:
      <<: *direct
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/setup first}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/gaitway.json
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_ANALYTICS_FEEDBACK_LINKS_ENABLED: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - grafana:/var/lib/grafana
    networks: [front, dashboard]
    depends_on: [prometheus]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]

  # docker compose run --rm trainer COMMAND runs `gaitway COMMAND` in ./workspace.
  # `model add` gives a bundle to the API, from which it reaches Triton.
  trainer:
    profiles: [trainer]
    build:
      context: .
      target: trainer
    user: ${TRAINER_USER:-10001:10001}
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    shm_size: 16gb # The loader's processes pass batches through it.
    working_dir: /workspace
    environment:
      <<: *direct
      HOME: /workspace
      USER: gaitway
      GAITWAY_URL: http://api:8000
      GAITWAY_KEY: ${GAITWAY_ADMIN_KEY:?run deploy/setup first}
    volumes: ["./workspace:/workspace"]
    networks: [front]

# Only `front` reaches the outside. Triton runs the code that it is sent, so few share its network.
networks:
  front:
  stores: { internal: true }
  encoder: { internal: true }
  metrics: { internal: true }
  dashboard: { internal: true }

volumes:
  data:
  ledger:
  backups:
  postgres:
  qdrant:
  prometheus:
  grafana:

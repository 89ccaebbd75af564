# A demonstration: a recording is replayed at the present time, through Kafka, into the daemon.
#
#   docker compose up --build
#
#   kueuewatch  http://localhost:9797      Prometheus    http://localhost:9090
#   Grafana     http://localhost:3000      Alertmanager  http://localhost:9093
#
# Nothing here asks for a password, so every port is published on loopback alone.
name: kueuewatch

x-kueuewatch: &kueuewatch
  build:
    context: .
    dockerfile: deploy/Dockerfile
    target: compose
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-check: &check
  interval: 5s
  timeout: 10s
  retries: 24

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_LISTENERS: NETWORK://:19092,HOST://:9092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: NETWORK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: NETWORK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    healthcheck:
      <<: *check
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server=localhost:19092, --list]
      interval: 10s
      timeout: 30s

  topic:
    image: apache/kafka:4.1.0
    entrypoint: [/opt/kafka/bin/kafka-topics.sh]
    command: [--bootstrap-server=kafka:19092, --create, --if-not-exists, --topic=kueuewatch, --partitions=6]
    depends_on:
      kafka: {condition: service_healthy}

  kueuewatch:
    <<: *kueuewatch
    command: [serve, --config=/etc/kueuewatch/config.yaml]
    ports: ["127.0.0.1:9797:9797"]
    volumes:
      - ./deploy/compose/kueuewatch.yaml:/etc/kueuewatch/config.yaml:ro
      # Anonymous, so that the state goes with the broker's messages at `docker compose down`.
      - /var/lib/kueuewatch
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9797/readyz"]
    depends_on:
      topic: {condition: service_completed_successfully}
      alertmanager: {condition: service_healthy}

  # Ends with the recording, after about ten minutes.
  feeder:
    <<: *kueuewatch
    command:
      - forward
      - --replay=/recording/audit.jsonl.zst
      - --replay-now
      - --replay-speed=1
      - --cluster=demo
      - --kafka-brokers=kafka:19092
    volumes: ["./fixtures/recordings/kueue-0.19-main:/recording:ro"]
    depends_on:
      kueuewatch: {condition: service_healthy}
      prometheus: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./dashboards/alerts.yml:/etc/prometheus/alerts.yml:ro
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./deploy/compose/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  grafana:
    image: grafana/grafana:12.1.1
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/kueuewatch/overview.json
    volumes:
      - ./dashboards/provisioning:/etc/grafana/provisioning:ro
      - ./dashboards:/var/lib/grafana/dashboards/kueuewatch:ro
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on:
      prometheus: {condition: service_healthy}

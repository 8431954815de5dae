# Tracefold with Kafka, ClickHouse and S3 on one machine. See docs/operate/deploy.md.
name: tracefold

x-tracefold: &tracefold
  image: tracefold:local
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  environment:
    TRACEFOLD_KAFKA_BROKERS: kafka:9092
    TRACEFOLD_ADMIN_TOKEN: ${TRACEFOLD_ADMIN_TOKEN:?put a random one in .env}
    CLICKHOUSE_URL: http://clickhouse:8123
    CLICKHOUSE_DB: tracefold
    CLICKHOUSE_USER: tracefold
    CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?put a random one in .env}
    LANGFUSE_S3_EVENT_UPLOAD_BUCKET: tracefold
    LANGFUSE_S3_EVENT_UPLOAD_REGION: us-east-1
    LANGFUSE_S3_EVENT_UPLOAD_ENDPOINT: http://s3:8333
    LANGFUSE_S3_EVENT_UPLOAD_FORCE_PATH_STYLE: "true"
    LANGFUSE_S3_EVENT_UPLOAD_ACCESS_KEY_ID: tracefold
    LANGFUSE_S3_EVENT_UPLOAD_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?put a random one in .env}

services:
  tracefold:
    <<: *tracefold
    command: [serve, "--roles=api,processor,writer,propagation,feed,query,jobs"]
    ports: ["127.0.0.1:3000:3000", "127.0.0.1:8083:8083"]
    restart: unless-stopped
    # Requests drain for up to 10 s, and then each stage for up to 8 s.
    stop_grace_period: 1m
    depends_on:
      migrate: {condition: service_completed_successfully}
      bucket: {condition: service_completed_successfully}

  migrate:
    <<: *tracefold
    build: ../..
    pull_policy: build
    command: [migrate]
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}

  bucket:
    <<: *tracefold
    entrypoint: [sh, -ec]
    command:
      - |
        s3() {
          curl --fail --silent --show-error --output /dev/null --aws-sigv4 "aws:amz:$$LANGFUSE_S3_EVENT_UPLOAD_REGION:s3" \
            --user "$$LANGFUSE_S3_EVENT_UPLOAD_ACCESS_KEY_ID:$$LANGFUSE_S3_EVENT_UPLOAD_SECRET_ACCESS_KEY" \
            "$$@" "$$LANGFUSE_S3_EVENT_UPLOAD_ENDPOINT/$$LANGFUSE_S3_EVENT_UPLOAD_BUCKET"
        }
        for _ in $$(seq 60); do
          if s3 --head || s3 --request PUT; then exit 0; fi
          sleep 1
        done
        exit 1
    depends_on: [s3]

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 30s
      timeout: 20s
      start_period: 2m
      start_interval: 3s

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    environment:
      CLICKHOUSE_USER: tracefold
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?put a random one in .env}
    configs: [{source: clickhouse, target: /etc/clickhouse-server/config.d/tracefold.xml}]
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits: {nofile: 262144}
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://clickhouse:8123/ping"]
      interval: 10s
      start_period: 2m
      start_interval: 1s

  s3:
    image: chrislusf/seaweedfs:4.09
    # The image's own entry point would reserve gigabytes of disk at once.
    entrypoint: [weed]
    command:
      - server
      - -dir=/data
      - -ip=s3
      - -ip.bind=0.0.0.0
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.config=/etc/s3.json
    configs: [{source: s3, target: /etc/s3.json}]
    volumes: ["s3:/data"]
    # SDKs upload media straight to the bucket.
    ports: ["127.0.0.1:8333:8333"]
    restart: unless-stopped

configs:
  clickhouse:
    content: |
      <clickhouse>
        <merge_tree>
          <fsync_after_insert>1</fsync_after_insert>
          <fsync_part_directory>1</fsync_part_directory>
          <min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
        </merge_tree>
      </clickhouse>
  s3:
    content: |
      {"identities": [{"name": "tracefold", "actions": ["Admin"],
        "credentials": [{"accessKey": "tracefold", "secretKey": "${S3_SECRET_KEY:?put a random one in .env}"}]}]}

volumes:
  kafka:
  clickhouse:
  s3:

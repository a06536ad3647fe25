# Two nodes, on ports 7410 and 7411 of this machine, with one Cassandra node and one Kafka broker. It is for
# trying the store out: nothing is replicated, and the servers have no passwords. See docs/cassandra.md.
name: fanline-cassandra

x-node: &node
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  stop_grace_period: 15s
  depends_on:
    cassandra: { condition: service_healthy }
    kafka: { condition: service_healthy }
    valkey: { condition: service_started }
  environment:
    FANLINE_AUTH_SECRET: ${FANLINE_AUTH_SECRET:?set it in deploy/.env}
    FANLINE_STORE_URL: cassandra://cassandra/fanline
    FANLINE_STORE_LOG_URL: kafka://kafka/fanline
    FANLINE_STORE_REPLICAS: 1
    FANLINE_TIMELINES_URL: redis://valkey
    FANLINE_TIMELINES_DURABLE: "true"

services:
  node-1:
    <<: *node
    ports: ["127.0.0.1:7410:7410"]

  node-2:
    <<: *node
    ports: ["127.0.0.1:7411:7410"]

  # The image has no variable for commitlog_sync, and its default loses writes in a crash.
  cassandra:
    image: cassandra:5.0
    restart: unless-stopped
    entrypoint: [bash, -c]
    command:
      - >-
        sed -i -e 's/^commitlog_sync:.*/commitlog_sync: batch/' -e '/^commitlog_sync_period/d' /etc/cassandra/cassandra.yaml
        && exec docker-entrypoint.sh cassandra -f
    environment:
      MAX_HEAP_SIZE: 2G
    volumes: ["cassandra:/var/lib/cassandra"]
    healthcheck:
      test: [CMD, cqlsh, -e, "SELECT now() FROM system.local"]
      interval: 5s
      retries: 60

  kafka:
    image: apache/kafka:4.0.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 5s
      retries: 60

  valkey:
    image: valkey/valkey:8
    restart: unless-stopped
    command: [valkey-server, --save, "", --maxmemory, 1gb, --maxmemory-policy, allkeys-lru]

volumes:
  cassandra:
  kafka:

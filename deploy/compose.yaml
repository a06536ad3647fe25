# Two API nodes, on ports 7410 and 7411 of this machine, and a fan-out node. See docs/cluster.md.
name: fanline

x-node: &node
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  stop_grace_period: 15s
  depends_on:
    postgres: { condition: service_healthy }
    valkey: { condition: service_started }
  environment:
    FANLINE_AUTH_SECRET: ${FANLINE_AUTH_SECRET:?set it in deploy/.env}
    FANLINE_STORE_URL: postgres://fanline:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/fanline
    FANLINE_TIMELINES_URL: redis://:${VALKEY_PASSWORD:?set it in deploy/.env}@valkey

services:
  api-1:
    <<: *node
    command: [serve, --role, api]
    ports: ["127.0.0.1:7410:7410"]

  api-2:
    <<: *node
    command: [serve, --role, api]
    ports: ["127.0.0.1:7411:7410"]

  fanout:
    <<: *node
    command: [serve, --role, fanout]

  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: fanline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, fanline]
      interval: 2s
      retries: 30

  # Timelines are rebuilt on demand, so it saves nothing, and evicts when it is full.
  valkey:
    image: valkey/valkey:8
    restart: unless-stopped
    command: [valkey-server, --save, "", --maxmemory, 1gb, --maxmemory-policy, allkeys-lru,
      --requirepass, "${VALKEY_PASSWORD:?set it in deploy/.env}"]

volumes:
  postgres:

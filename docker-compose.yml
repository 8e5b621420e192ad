# POSTGRES_PASSWORD=... docker compose up                    one server
# POSTGRES_PASSWORD=... docker compose --profile citus up    also a coordinator and two workers
name: pg-spoor

x-server: &server
  environment:
    # The image refuses to create a cluster while this is empty.
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
  shm_size: 1gb
  healthcheck:
    # Over TCP, since the server that runs the first-start scripts listens only on its socket.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
    interval: 5s
    start_period: 5m

x-citus-node: &citus-node
  <<: *server
  profiles: [citus]
  build:
    context: .
    args:
      BASE: citusdata/citus:13.0.3
  environment:
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    # The nodes log in to each other with it.
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
  command: [postgres, -c, "shared_preload_libraries=citus,pg_cron", -c, cron.use_background_workers=on]

services:
  db:
    <<: *server
    build: .
    command: [postgres, -c, shared_preload_libraries=pg_cron, -c, cron.use_background_workers=on]
    ports: ["127.0.0.1:${SPOOR_PORT:-5432}:5432"]
    volumes: ["db:/var/lib/postgresql/data"]

  coordinator:
    <<: *citus-node
    ports: ["127.0.0.1:${SPOOR_CITUS_PORT:-5433}:5432"]
    volumes: ["coordinator:/var/lib/postgresql/data"]

  worker1:
    <<: *citus-node
    volumes: ["worker1:/var/lib/postgresql/data"]

  worker2:
    <<: *citus-node
    volumes: ["worker2:/var/lib/postgresql/data"]

  join-workers:
    <<: *citus-node
    depends_on:
      coordinator: {condition: service_healthy}
      worker1: {condition: service_healthy}
      worker2: {condition: service_healthy}
    healthcheck: {disable: true}
    command:
      - psql
      - --host=coordinator
      - --username=postgres
      - --set=ON_ERROR_STOP=1
      - --command=SELECT citus_set_coordinator_host('coordinator', 5432)
      - --command=SELECT citus_add_node('worker1', 5432)
      - --command=SELECT citus_add_node('worker2', 5432)

volumes:
  db:
  coordinator:
  worker1:
  worker2:

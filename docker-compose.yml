# A Temporal cluster on PostgreSQL with a Redraft worker. Nothing here asks for a login, so ports stay on loopback.
#   docker compose up --build --detach
#   docker compose --profile commands up --build --detach    # also a worker for `command` evaluators
#   TEMPORAL_ADDRESS=127.0.0.1:7233 redraft run ...
name: redraft

x-database-password: &database-password ${POSTGRES_PASSWORD:-temporal}

x-job: &job
  image: temporalio/admin-tools:1.31.0
  entrypoint: [/bin/sh]
  volumes: ["./docker:/redraft:ro"]
  restart: on-failure:5

services:
  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *database-password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the temporary server that sets up a new volume answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 2s
      retries: 60
    restart: unless-stopped

  schema:
    <<: *job
    command: [/redraft/schema.sh]
    environment:
      SQL_PASSWORD: *database-password
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *database-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /redraft/dynamic-config.yaml
    volumes: ["./docker:/redraft:ro"]
    ports: ["127.0.0.1:${TEMPORAL_PORT:-7233}:7233"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 2s
      retries: 60
    depends_on:
      schema: {condition: service_completed_successfully}
    restart: unless-stopped

  namespace:
    <<: *job
    command: [/redraft/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: {condition: service_healthy}

  ui:
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NOTIFY_ON_NEW_VERSION: "false"
    ports: ["127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8080"]
    depends_on:
      namespace: {condition: service_completed_successfully}
    restart: unless-stopped

  worker:
    build: .
    command: [python, worker.py]
    init: true
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      REDRAFT_CONFIG: /redraft/redraft.toml
      # A name with no value is passed on from your environment, and left unset where you have none.
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      AZURE_OPENAI_ENDPOINT:
      AZURE_OPENAI_API_KEY:
      AWS_BEARER_TOKEN_BEDROCK:
      AWS_REGION:
      DEEPSEEK_API_KEY:
      GEMINI_API_KEY:
      GROQ_API_KEY:
      OPENROUTER_API_KEY:
      HF_TOKEN:
    volumes: ["worker:/var/lib/redraft", "./docker:/redraft:ro"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/ready')"]
      interval: 10s
      start_period: 30s
    # Time for the model calls in flight to finish, so that a restart does not pay for them twice.
    stop_grace_period: 2m
    depends_on:
      namespace: {condition: service_completed_successfully}
    restart: unless-stopped

  # It has a queue of its own, because `worker` would reject the commands of any run that they shared.
  command-worker:
    extends: worker
    profiles: [commands]
    build:
      context: .
      args:
        EXTRA_PACKAGES: ${REDRAFT_COMMAND_PACKAGES:-pytest}
    environment:
      REDRAFT_TASK_QUEUE: redraft-commands
      REDRAFT_CONFIG: /redraft/commands.toml
    volumes: ["command-worker:/var/lib/redraft"]
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges=true
      # bubblewrap needs user namespaces (seccomp), mounts (AppArmor) and an unmasked /proc (systempaths).
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined

volumes:
  postgres:
  worker:
  command-worker:

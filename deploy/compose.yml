# Copy config.example.toml to config.toml and edit it, then:
#   POSTGRES_PASSWORD=... docker compose --profile cpu up -d      (or --profile gpu)
name: dicom-worker

x-node: &node
  image: dicom-worker
  restart: unless-stopped
  stop_grace_period: 20s
  environment: &environment
    DICOM_WORKER_CONFIG: /etc/dicom-worker/config.toml
    DICOM_WORKER_DATABASE_URL: postgresql://dicom_worker@postgres/dicom_worker
    DICOM_WORKER_BROKER_URL: redis://redis
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
  volumes:
    - ./config.toml:/etc/dicom-worker/config.toml:ro
    - images:/var/lib/dicom-worker
  depends_on:
    upgrade: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: dicom_worker
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, dicom_worker]
      interval: 3s
      retries: 20

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]  # it holds nothing that the database does not

  upgrade:
    <<: *node
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: "no"
    command: [db, upgrade]
    depends_on:
      postgres: {condition: service_healthy}

  listener:
    <<: *node
    command: [listen, --host, 0.0.0.0]
    ports: ["11112:11112"]

  web:
    <<: *node
    command: [web, --web-host, 0.0.0.0]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: *environment
      # A proxy on the host reaches the container from this network's gateway, not from loopback.
      DICOM_WORKER_TRUSTED_PROXY: 172.29.113.1

  # Composes and delivers reports. It loads no networks.
  worker:
    <<: *node
    command: [worker, --queues, "compose,deliver"]

  # One of these two does the analysis.
  cpu-worker:
    <<: *node
    profiles: [cpu]
    command: [worker, --queues, analyse, --device, cpu]

  gpu-worker:
    <<: *node
    profiles: [gpu]
    command: [worker, --queues, analyse, --device, cuda, --concurrency, "4"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

networks:
  default:
    ipam:
      config: [{subnet: 172.29.113.0/24, gateway: 172.29.113.1}]

volumes:
  database:
  images:

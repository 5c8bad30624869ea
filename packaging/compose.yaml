# One node. From the repository's root:
#
#   CAIRNMQ_PASSWORD=correct-horse docker compose -f packaging/compose.yaml up --wait
name: cairnmq

services:
  broker:
    build: ..
    restart: unless-stopped
    stop_grace_period: 1m
    read_only: true
    environment:
      CAIRNMQ_DEFAULT_USER: admin
      CAIRNMQ_DEFAULT_PASSWORD: ${CAIRNMQ_PASSWORD:?set it to a password for the user admin}
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672", "127.0.0.1:1883:1883"]
    volumes: [data:/data]
    healthcheck:
      test: [CMD, /usr/bin/cairnmq, health]
      interval: 5s
      start_period: 1m

volumes:
  data:

# Three nodes on one machine, to try a cluster. From the repository's root:
#
#   openssl rand -hex 32 > packaging/cluster.secret
#   CAIRNMQ_PASSWORD=correct-horse docker compose -f packaging/compose.cluster.yaml up --wait
name: cairnmq-cluster

x-node: &node
  build: ..
  restart: unless-stopped
  stop_grace_period: 1m
  read_only: true
  secrets: [cluster]
  environment:
    CAIRNMQ_DEFAULT_USER: admin
    CAIRNMQ_DEFAULT_PASSWORD: ${CAIRNMQ_PASSWORD:?set it to a password for the user admin}
    CAIRNMQ_CLUSTER: a=a:25672,b=b:25672,c=c:25672
    CAIRNMQ_CLUSTER_LISTEN: ":25672"
    CAIRNMQ_CLUSTER_SECRET_FILE: /run/secrets/cluster
    CAIRNMQ_MEMORY_LIMIT: 512MiB
  healthcheck:
    test: [CMD, /usr/bin/cairnmq, health, --caught-up]
    interval: 5s
    start_period: 1m

services:
  a:
    <<: *node
    command: [serve, --node, a]
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: [a:/data]
  b:
    <<: *node
    command: [serve, --node, b]
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
    volumes: [b:/data]
  c:
    <<: *node
    command: [serve, --node, c]
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:15674:15672"]
    volumes: [c:/data]

secrets:
  cluster:
    file: cluster.secret

volumes:
  a:
  b:
  c:

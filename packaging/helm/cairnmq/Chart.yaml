apiVersion: v2
name: cairnmq
description: A message broker for RabbitMQ's clients, alone or as a cluster
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"

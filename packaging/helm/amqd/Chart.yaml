apiVersion: v2
name: amqd
description: A message broker that takes the place of ActiveMQ Classic, as one node or a replicated group
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"

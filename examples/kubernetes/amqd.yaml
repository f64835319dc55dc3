# The settings of all three nodes.
name: amqd
listen:
  openwire: 0.0.0.0:61616
  stomp: 0.0.0.0:61613
  http: 0.0.0.0:8161
security:
  users:
    - {name: app, password: "${APP_PASSWORD}"}
    - {name: admin, password: "${AMQD_PASSWORD}", groups: [admins]}
replication:
  id: ${POD_NAME}
  # Names, since a pod's address changes. They are looked up at each dial, so they need not resolve at the start.
  peers:
    amqd-0: amqd-0.amqd:7001
    amqd-1: amqd-1.amqd:7001
    amqd-2: amqd-2.amqd:7001
  listen: 0.0.0.0:7001
  tls:
    key_store: /run/peers/tls.crt
    key_file: /run/peers/tls.key
    trust_store: /run/peers/ca.crt

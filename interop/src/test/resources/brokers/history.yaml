# A broker that keeps the history of every queue and topic, and names its users.
name: {{name}}
listen:
  openwire: 127.0.0.1:{{port.openwire}}
  http: 127.0.0.1:{{port.http}}
security:
  users:
    - {name: ann, password: secret}
    - {name: bob, password: secret}
    - {name: root, password: secret, groups: [admins]}
destinations:
  - {queue: ">", history: {keep: 1h}}
  - {topic: ">", history: {keep: 1h}}
  - {queue: retried.>, history: {keep: 1h}, redelivery: {max_redeliveries: 1, initial_delay: 100ms}}
network: {{network}}

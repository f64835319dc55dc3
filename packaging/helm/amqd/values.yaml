# docs/kubernetes.md explains these.

image:
  repository: "" # where you have pushed the image
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: [] # names of Secrets

# 1, 3 or 5. It cannot change after the installation.
nodes: 3

# Logins of clients, by name. Each password is the key PASSWORD_<NAME> of the Secret <release>-logins.
users:
  app: {groups: [apps]}
  admin: {groups: [admins]}
# A Secret of your own in its place. It also needs PASSWORD_MONITORING. Each key becomes a variable that `config` may use.
loginsSecret: ""

# security.permissions of amqd's settings. Whatever it does not grant is refused.
# These destinations stay until you give your own, even beside `ldap`.
permissions:
  destinations:
    - {queue: ">", read: "apps, admins", write: "apps, admins", admin: "apps, admins"}
    - {topic: ">", read: "apps, admins", write: "apps, admins", admin: "apps, admins"}

# Whether to serve AMQP 1.0 and MQTT too, on their usual ports.
amqp: false
mqtt: false

tls:
  # A Secret with tls.crt and tls.key. With it, clients and HTTP are served only over TLS.
  secret: ""
  # A Secret with tls.crt, tls.key and ca.crt, for the nodes among themselves. Without it, the chart makes one.
  nodesSecret: ""

# Any other settings of amqd. They are laid over those that the chart makes.
config: {}

service:
  # LoadBalancer and NodePort need tls.secret, or trustedNetwork.
  type: ClusterIP
  # Whether passwords may cross, in clear, every network that reaches the Service.
  trustedNetwork: false
  annotations: {}
  # Whether the console and the API are on this Service too. They are always on <release>-nodes.
  http: true

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # With tls.secret, the default trusts its ca.crt, and expects the Service's name.
  tlsConfig: {}

storage:
  size: 20Gi
  className: ""

resources:
  requests: {cpu: "1", memory: 2Gi}
  limits: {memory: 2Gi}

# No two nodes of a group run where this label has the same value. Empty lets them share a machine.
spreadBy: kubernetes.io/hostname
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
# On OpenShift, set fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# More for the broker's container, such as a directory's password and its authority.
env: []
volumes: []
volumeMounts: []

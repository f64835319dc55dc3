# Says the same as everything.xml.
name: east
id: b1
data: /shared/kahadb/amqd
advisories: {enabled: false, anonymous_producers: true, virtual_consumers: true}
create_temp_on_send: true
abandoned_subscription_timeout: 1d
create: ["queue://a,b", "topic://news"]
statistics: true
time_stamping: {max_ttl: 1h, future_only: true}
force_persistent: false
limits:
  memory: 128MiB
  store: unlimited
  spill: 1GiB
  fail_if_no_space_after: 3s
  scheduled_repeat: 50
destinations:
  - queue: "orders.>"
    memory_limit: 64MiB
    spill: false
    flow_control: false
    prioritized: true
    prefetch: {queue: 0}
    expiry_sweep: false
    flag_redelivered_after_crash: false
    detect_duplicates: false
    remove_when_idle: 5s
    advisories: {full: true}
    dead_letter: {strategy: individual, prefix: ActiveMQ.DLQ.Queue., suffix: .dead, expiration: 1m}
    abort_slow_consumer: {max_time_since_ack: 30s, max_duration: 0s, max_count: 3, connection: true}
    replay: {when_no_consumers: true, delay: 500ms}
  - topic: "prices.*"
    dead_letter: {destination: "topic://café", expired: false}
    pending_limit: {count: 0, evict: superseded, property: symbol}
    retain: {count: 1}
    prefetch: {durable: 100}
mirror: {prefix: "", postfix: .tap}
virtual_topics:
  - {topic: "events.>", prefix: "sub.*.", selector_aware: true}
composites:
  - queue: in
    keep_original: true
    forward_to:
      - topic: seen
      - {queue: big, selector: "size > 9"}
network:
  - name: west
    to: static:(ssl://west.invalid:61617)
    duplex: true
    message_ttl: unlimited
    consumer_ttl: 3
    user: bridge
    password: s3cret
    conduit: false
    priority_base: -2
    exclude: ["topic://local.>"]
    static: ["queue://audit"]
http: {broker_logins: false}
security:
  require_login: true
  populate_user_id: true
  anonymous: {user: anonymous, group: guests}
  users:
    - {name: ann, password: " 007", groups: [shop, admins]}
  permissions:
    destinations:
      - {queue: "orders.>", read: [shop], write: [shop, guests]}
      - {queue: ">", admin: [admins]}
      - {topic: ">", admin: [admins]}
    temporary: {read: [shop]}
    bridges: "*"
tls: {key_store: /keys/broker.ks, key_store_password: s3cret, trust_store: /keys/broker.ts}
listeners:
  - name: plain
    address: 127.0.0.1:61616
    max_connections: 10
    max_frame_size: 1MiB
    link_stealing: true
    wire_format: {max_inactivity: 0s}
    cluster_clients: {update: true}
  - name: both
    protocol: auto
    address: "[::1]:61617"
    tls: {client_auth: need, protocols: [TLSv1.3]}
    amqp: {transformer: native}
  - name: web
    protocol: ws
    address: 127.0.0.1:61614
    heart_beat: {client_sends: 5s, grace: 1.5}
    amqp: {transformer: native}

# For SlowApplicationsTest. Only the threshold is set, so check_period and stalled_after have their defaults.
listen:
  openwire: "127.0.0.1:{{port.openwire}}"
  stomp: "127.0.0.1:{{port.stomp}}"
destinations:
  - queue: "app.>"
    slow_consumer: {threshold: 10/s}
  - topic: "app.>"
    slow_consumer: {threshold: 10/s}

# A broker that reports every slow consumer, and shows them on its HTTP port.
listen:
  openwire: 127.0.0.1:{{port.openwire}}
  http: 127.0.0.1:{{port.http}}
slow_consumer: {threshold: 10/s, check_period: 1s}

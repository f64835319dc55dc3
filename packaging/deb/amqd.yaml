# Check a change with: sudo env -C /etc/amqd amqd check amqd.yaml
# Every setting is in /usr/share/doc/amqd/docs/configuration.md.

data: /var/lib/amqd

# To open these to other machines, add users (security.md).
listen:
  openwire: 127.0.0.1:61616
  stomp: 127.0.0.1:61613
  http: 127.0.0.1:8161

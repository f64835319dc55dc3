package soak

import "fmt"

// Ports are the broker's addresses, each as HOST:PORT.
type Ports struct{ OpenWire, STOMP, AMQP, MQTT, WebSocket, HTTP string }

// Config returns the broker's settings for a soak, in YAML.
func (p Ports) Config() string {
	return fmt.Sprintf(config, p.OpenWire, p.STOMP, p.AMQP, p.MQTT, p.WebSocket, p.HTTP)
}

// Links may be stolen, since a subscriber can be back before the broker has seen its socket close.
const config = `
listeners:
  - {protocol: openwire, address: %q, link_stealing: true}
  - {protocol: stomp, address: %q, link_stealing: true}
  - {protocol: amqp, address: %q, link_stealing: true}
  - {protocol: mqtt, address: %q}
  - {protocol: ws, address: %q, link_stealing: true}
  - {protocol: http, address: %q}
http: {pprof: true}
destinations:
  - {queue: spilled, memory_limit: 256KiB}
  - {queue: slow, slow_consumer: {threshold: 2/s, check_period: 10s, policy: kill}}
  - {queue: expired, dead_letter: {strategy: individual}}
  - {queue: rejected, dead_letter: {strategy: individual}, redelivery: {max_redeliveries: 1}}
  - {queue: "churn.>", remove_when_idle: 10s}
  - {topic: "churn.>", remove_when_idle: 10s}
  - {topic: durable, pending_limit: {count: 100}, dead_letter: {strategy: discard}, advisories: {slow_consumer: true}}
`

package config

import (
	"testing"
	"time"
)

func TestAMQPOptionsOfAConnectorApply(t *testing.T) {
	for uri, want := range map[string]AMQP{
		"amqp://localhost:1": {IdleTimeout: new(30 * time.Second), ProducerCredit: 1000, Transformer: "jms"},
		"amqp+nio://localhost:1?wireFormat.idleTimeout=5000&transport.producerCredit=10&transport.transformer=raw": {
			IdleTimeout: new(5 * time.Second), ProducerCredit: 10, Transformer: "native",
		},
		"auto://localhost:1?wireFormat.amqp.idleTimeout=0&wireFormat.amqp.allowNonSaslConnections=false": {
			IdleTimeout: new(time.Duration), ProducerCredit: 1000, RequireSASL: true, Transformer: "jms",
		},
	} {
		equal(t, uri, Endpoints(loadText(t, inBroker(connector(uri))))[0].AMQP, want)
	}
}

package config

import (
	"testing"
	"time"
)

func TestAMQPOptionsOfAConnectorApply(t *testing.T) {
	for uri, want := range map[string]AMQP{
		"amqp://localhost:1": {IdleTimeout: new(30 * time.Second), ProducerCredit: 1000, Transformer: "native"},
		"amqp+nio://localhost:1?wireFormat.idleTimeout=5000&transport.producerCredit=10&transport.transformer=raw": {
			IdleTimeout: new(5 * time.Second), ProducerCredit: 10, Transformer: "native",
		},
		"auto://localhost:1?wireFormat.amqp.idleTimeout=0&wireFormat.amqp.allowNonSaslConnections=false": {
			IdleTimeout: new(time.Duration), ProducerCredit: 1000, RequireSASL: true, Transformer: "native",
		},
	} {
		equal(t, uri, Endpoints(loadText(t, inBroker(connector(uri))))[0].AMQP, want)
	}
}

// Classic 5.18.3 and 6.3.3 give a STOMP consumer these forms.
func TestAConnectorHasClassicsTransformer(t *testing.T) {
	for uri, want := range map[string]string{
		"auto+nio://localhost:1":                             "native",
		"amqp://localhost:1?transformer=jms":                 "native",
		"amqp://localhost:1?transport.transformer=jms":       "jms",
		"amqp://localhost:1?wireFormat.transformer=jms":      "jms",
		"auto://localhost:1?transport.transformer=jms":       "jms",
		"auto://localhost:1?wireFormat.transformer=jms":      "jms",
		"auto://localhost:1?wireFormat.amqp.transformer=jms": "jms",
	} {
		equal(t, uri, Endpoints(loadText(t, inBroker(connector(uri))))[0].AMQP.Transformer, want)
	}
}

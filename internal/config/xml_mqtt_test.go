package config

import (
	"testing"
	"time"
)

func TestMQTTOptionsOfAConnector(t *testing.T) {
	for uri, want := range map[string]MQTT{
		"mqtt://localhost:1":                         {TakeOver: new(true)},
		"mqtt://localhost:1?allowLinkStealing=false": {TakeOver: new(false)},
		"mqtt+nio://localhost:1?transport.defaultKeepAlive=60000&transport.activeMQSubscriptionPrefetch=5": {
			TakeOver: new(true), DefaultKeepAlive: time.Minute, Prefetch: 5,
		},
		"auto://localhost:1?wireFormat.mqtt.publishDollarTopics=true":                        {TakeOver: new(true), PublishDollarTopics: true},
		"mqtt://localhost:1?transport.subscriptionStrategy=mqtt-virtual-topic-subscriptions": {TakeOver: new(true), VirtualTopics: true},
	} {
		c, report := reportOn(t, Inputs{}, inBroker(connector(uri)))
		wantFindings(t, report.At(Warning))
		equal(t, uri, Endpoints(c)[0].MQTT, want)
	}
}

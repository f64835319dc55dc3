package xbean

import (
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// servingMQTT are the protocols of the connectors that may have MQTT clients.
var servingMQTT = []string{"mqtt", "auto", "ws"}

// mqttOption finds an option of MQTT's, which may be written after "wireFormat.mqtt." too.
func mqttOption(protocol, name string) (attr, bool) {
	option, ok := mqttOptions[strings.TrimPrefix(name, "wireFormat.mqtt.")]
	return option, ok && slices.Contains(servingMQTT, protocol)
}

var mqttOptions = attrs{
	"defaultKeepAlive":             to("mqtt.default_keep_alive", millis),
	"activeMQSubscriptionPrefetch": to("mqtt.prefetch", positive),
	"publishDollarTopics":          to("mqtt.publish_dollar_topics", boolean),
	"subscriptionStrategy":         to("mqtt.virtual_topics", subscriptionStrategy),
}

func subscriptionStrategy(_ *reader, text string) (string, error) {
	switch text {
	case "mqtt-default-subscriptions":
		return "false", nil
	case "mqtt-virtual-topic-subscriptions":
		return "true", nil
	}
	return bad(text, "mqtt-default-subscriptions or mqtt-virtual-topic-subscriptions")
}

// finishTakeOver applies allowLinkStealing="false" to MQTT, for which alone the default is true.
func finishTakeOver(listener *tree.Node) {
	if stealing := listener.Get("link_stealing"); stealing != nil && stealing.Text == "false" && slices.Contains(servingMQTT, listener.Value("protocol")) {
		listener.Set("mqtt.take_over", "false", stealing.Source)
	}
}

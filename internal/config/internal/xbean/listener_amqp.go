package xbean

import "strings"

// amqpOption finds an option of AMQP's. Its own connector takes one with or without
// "wireFormat.", and a connector of several protocols after "wireFormat.amqp.".
func amqpOption(protocol, name string) (attr, bool) {
	name, qualified := strings.CutPrefix(name, "wireFormat.amqp.")
	if protocol == "amqp" {
		name = strings.TrimPrefix(name, "wireFormat.")
	} else if !qualified && (protocol != "ws" || name != "transformer") {
		return attr{}, false
	}
	option, ok := amqpOptions[name]
	return option, ok
}

var amqpOptions = attrs{
	"idleTimeout":             to("amqp.idle_timeout", millis),
	"useInactivityMonitor":    to("amqp.idle_timeout", either("", "0s")),
	"producerCredit":          to("amqp.producer_credit", whole),
	"allowNonSaslConnections": to("amqp.require_sasl", either("false", "true")),
	"transformer":             to("amqp.transformer", transformer),
	"connectAttemptTimeout":   to("handshake_timeout", millis),
	"maxAmqpFrameSize":        unless("131072", noEffect("clients split their messages into the frames of 128 KiB that amqd asks for")),
}

func transformer(_ *reader, text string) (string, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "jms":
		return "jms", nil
	case "native", "raw":
		return "native", nil
	}
	return bad(text, "jms, native or raw")
}

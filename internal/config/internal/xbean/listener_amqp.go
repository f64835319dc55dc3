package xbean

import (
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// servingAMQP are the protocols of the connectors that may have AMQP clients.
var servingAMQP = []string{"amqp", "auto", "ws"}

// amqpOption finds an option of AMQP's. Its own connector takes one with or without
// "wireFormat.", and a connector of several protocols after "wireFormat.amqp.". All take the transformer.
func amqpOption(protocol, name string) (attr, bool) {
	name, qualified := strings.CutPrefix(name, "wireFormat.amqp.")
	if protocol == "amqp" || slices.Contains(servingAMQP, protocol) && strings.TrimPrefix(name, "wireFormat.") == "transformer" {
		name = strings.TrimPrefix(name, "wireFormat.")
	} else if !qualified {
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

// finishTransformer gives a connector that names no transformer Classic's, which is not the default of YAML.
func (r *reader) finishTransformer(listener *tree.Node, at tree.Source) {
	only := listener.Value("only")
	servesAMQP := slices.Contains(servingAMQP, listener.Value("protocol")) && (only == "" || strings.Contains(only, "amqp"))
	if servesAMQP && listener.Get("amqp.transformer") == nil {
		listener.Set("amqp.transformer", "native", at)
		r.report.Add(tree.Applied, at, "as amqp.transformer: native, as in Classic, so other protocols get an AMQP message as encoded bytes; "+
			"to give them its text, map or other JMS body, add transport.transformer=jms")
	}
}

package xbean

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

var (
	// protocols has the schemes without their "+nio" and "+ssl".
	protocols = map[string]string{
		"tcp": "openwire", "nio": "openwire", "ssl": "openwire", "auto": "auto", "ws": "ws", "wss": "ws",
		"stomp": "stomp", "amqp": "amqp", "mqtt": "mqtt",
	}
	foreignSchemes = []string{"vm", "udp", "http", "https", "multicast", "peer", "xmpp"}
)

func (r *reader) applyListenerURI(e *element, listener *tree.Node) (keep bool) {
	u, at, ok := r.uri(e, listener)
	if !ok {
		return false
	}
	parts := strings.Split(u.Scheme, "+")
	if slices.Contains(foreignSchemes, parts[0]) {
		r.report.Add(tree.Warning, at, "amqd does not speak %s, so %s is not opened", parts[0], u.Address)
		return false
	}
	protocol := protocols[parts[0]]
	if protocol == "" || slices.ContainsFunc(parts[1:], func(p string) bool { return p != "nio" && p != "ssl" }) {
		known := append(slices.Sorted(maps.Keys(protocols)), "nio+ssl")
		for _, scheme := range []string{"stomp", "amqp", "mqtt", "auto"} {
			known = append(known, scheme+"+nio", scheme+"+ssl")
		}
		r.report.Add(tree.Error, at, "unknown scheme %.40q%s", u.Scheme, tree.Suggest(u.Scheme, known))
		return false
	}
	listener.Set("protocol", protocol, at)
	if allowed := u.Options["auto.protocols"]; protocol == "auto" && allowed != "" {
		r.autoProtocols(listener, at, allowed)
		delete(u.Options, "auto.protocols")
	}
	if protocol == "ws" {
		r.report.Add(tree.Applied, at, "as a WebSocket listener, which unlike Classic's refuses web pages from other sites than those under allowed_origins in YAML")
	}
	listener.Set("address", u.Address, at)
	options := listenerOptions
	if slices.Contains(parts, "ssl") || parts[0] == "wss" {
		listener.Make("tls", tree.Map, at)
		options = tlsListenerOptions
	}
	for _, name := range slices.Sorted(maps.Keys(u.Options)) {
		r.listenerOption(listener, at, name, u.Options[name], options)
	}
	r.finishFrameLimits(listener)
	finishTakeOver(listener)
	r.finishTransformer(listener, at)
	r.finishPublished(listener, u.Address)
	if beat := listener.Get(notePrefix + "defaultHeartBeat"); beat != nil {
		sends, expects, _ := strings.Cut(beat.Text, ",")
		r.set(listener, beat.Source, "", sends, to("heart_beat.client_sends", millis))
		r.set(listener, beat.Source, "", expects, to("heart_beat.client_expects", millis))
	}
	// Of wantClientAuth and needClientAuth, the stricter holds.
	for _, demand := range []string{"want", "need"} {
		if note(listener, demand+"ClientAuth", "") == "true" {
			listener.Set("tls.client_auth", demand, at)
		}
	}
	return true
}

// autoProtocols has a listener admit just what auto.protocols lists.
func (r *reader) autoProtocols(listener *tree.Node, at tree.Source, list string) {
	at.Name = "transportConnector option auto.protocols"
	var only []string
	for name := range strings.SplitSeq(list, ",") { // Classic neither trims them nor folds their case
		switch name {
		case "default":
			only = append(only, "openwire")
		case "stomp", "amqp", "mqtt":
			only = append(only, name)
		default:
			r.report.Add(tree.Error, at, "%.40q is no protocol to Classic; list default (which is OpenWire), stomp, amqp or mqtt, with no spaces", name)
		}
	}
	if len(only) == 1 {
		r.report.Add(tree.Applied, at, "as protocol")
		listener.Set("protocol", only[0], at)
	} else if len(only) > 1 {
		r.report.Add(tree.Applied, at, "as only")
		listener.Set("only", strings.Join(only, ","), at)
	}
}

var (
	// frameLimits bound the frames of other protocols than OpenWire, and bodyLimits the bodies of STOMP's.
	frameLimits = []string{
		"maxFrameSize", "wireFormat.stomp.maxFrameSize", "wireFormat.amqp.maxFrameSize", "wireFormat.mqtt.maxFrameSize",
		"websocket.maxTextMessageSize",
	}
	bodyLimits = []string{"maxDataLength", "wireFormat.maxDataLength", "wireFormat.stomp.maxDataLength"}
	// closingOptions can end a connection, so they are not applied in a form that Classic ignores.
	closingOptions = []string{"soWriteTimeout", "useKeepAlive"}
	// guardingOptions keep clients out, so a slip in one must not pass with a warning.
	guardingOptions = []string{"needClientAuth", "enabledProtocols", "enabledCipherSuites", "verifyHostName", "auto.protocols"}
)

// listenerOption only warns of most unknown options, since Classic starts in spite of them.
func (r *reader) listenerOption(listener *tree.Node, at tree.Source, written, value string, options *rule) {
	at.Name = "transportConnector option " + written
	name := strings.TrimPrefix(strings.TrimPrefix(written, "transport."), "socket.")
	name = strings.Replace(name, "wireFormat.default.", "wireFormat.", 1)
	protocol := listener.Value("protocol")
	if written == "transformer" && slices.Contains(servingAMQP, protocol) {
		r.report.Add(tree.Warning, at, "is ignored, as in Classic; write transport.transformer")
		return
	}
	if own, ok := amqpOption(protocol, name); ok {
		r.set(listener, at, name, value, own)
		return
	}
	if own, ok := mqttOption(protocol, name); ok {
		r.set(listener, at, name, value, own)
		return
	}
	switch known, ok := options.attrs[name]; {
	case slices.Contains(closingOptions, name) && written != "transport."+name:
		r.report.Add(tree.Warning, at, "is ignored, as in Classic; write transport.%s", name)
	case name == "protocolDetectionTimeOut" && protocol == "auto":
		r.set(listener, at, name, value, to("handshake_timeout", millis))
	case name == "wireFormat.maxFrameSizeEnabled" && protocol == "openwire":
		r.set(listener, at, "maxFrameSizeEnabled", value, noted("max_frame_size", boolean))
	case slices.Contains(bodyLimits, name) && protocol != "openwire":
		r.leastLimit(listener, at, "max_body_size", value)
	case slices.Contains(frameLimits, name) && protocol == "auto":
		r.refuse(at, name, "amqd has one frame limit for all protocols of a port; write wireFormat.maxFrameSize, or give this protocol its own connector")
	case slices.Contains(frameLimits, name) && protocol != "openwire", name == "wireFormat.maxFrameSize":
		r.leastLimit(listener, at, "max_frame_size", value)
	case ok:
		r.set(listener, at, name, value, known)
	case options.tunes(name) || strings.HasPrefix(name, "websocket.") || strings.HasPrefix(name, "jetty."):
		r.report.Add(tree.NoEffect, at, tuningReason)
	case strings.HasPrefix(name, "jms."):
		r.report.Add(tree.NoEffect, at, "belongs in a client's URL")
	case tlsListenerOptions.attrs[name].path != "":
		r.report.Add(tree.Warning, at, "is ignored, since this listener has no TLS")
	case name != "auto.protocols" && tree.Suggest(name, guardingOptions) != "":
		r.refuse(at, name, "is unknown, and looks like an option that guards access"+tree.Suggest(name, guardingOptions))
	default:
		r.report.Add(tree.Warning, at, "is unknown, and ignored%s", tree.Suggest(name, options.names()))
	}
}

// finishFrameLimits lifts the frame limit where other options need that.
func (r *reader) finishFrameLimits(listener *tree.Node) {
	const defaultBody, largestHead = 100 << 20, 10 << 20
	if enabled := listener.Get(notePrefix + "maxFrameSizeEnabled"); enabled != nil && enabled.Text == "false" {
		listener.Set("max_frame_size", "unlimited", enabled.Source)
	}
	body, _ := strconv.ParseInt(listener.Value("max_body_size"), 10, 32)
	if body > defaultBody && listener.Get("max_frame_size") == nil {
		listener.Set("max_frame_size", strconv.FormatInt(body+largestHead, 10), listener.Get("max_body_size").Source)
	}
}

// leastLimit applies one of several options that bound the same size. The least of them holds.
func (r *reader) leastLimit(listener *tree.Node, at tree.Source, path, value string) {
	earlier, err := strconv.ParseInt(listener.Value(path), 10, 64)
	if given, _ := strconv.ParseInt(value, 10, 64); err == nil && given > earlier {
		r.report.Add(tree.NoEffect, at, "another option sets a lower limit")
		return
	}
	r.set(listener, at, "", value, to(path, size))
}

const (
	unmarked  = "amqd does not mark its packets with a traffic class"
	staysOpen = "amqd closes an idle WebSocket only if its client has promised heart-beats"
)

var listenerOptions = &rule{
	attrs: attrs{
		"maximumConnections":                           to("max_connections", connections),
		"allowLinkStealing":                            to("link_stealing", boolean),
		"connectAttemptTimeout":                        to("handshake_timeout", millis),
		"soWriteTimeout":                               to("write_timeout", millis),
		"useKeepAlive":                                 to("wire_format.keep_alive", boolean),
		"keepAliveResponseRequired":                    to("wire_format.keep_alive_response", boolean),
		"wireFormat.version":                           to("wire_format.version", whole),
		"wireFormat.tightEncodingEnabled":              to("wire_format.tight_encoding", boolean),
		"wireFormat.cacheEnabled":                      to("wire_format.cache", boolean),
		"wireFormat.cacheSize":                         to("wire_format.cache_size", whole),
		"wireFormat.stackTraceEnabled":                 to("wire_format.stack_traces", boolean),
		"wireFormat.tcpNoDelayEnabled":                 to("wire_format.tcp_no_delay", boolean),
		"wireFormat.maxInactivityDuration":             to("wire_format.max_inactivity", millis),
		"wireFormat.maxInactivityDurationInitalDelay":  to("wire_format.initial_delay", millis),
		"wireFormat.maxInactivityDurationInitialDelay": to("wire_format.initial_delay", millis),
		"useInactivityMonitor":                         to("wire_format.max_inactivity", either("", "0s")),
		"hbGracePeriodMultiplier":                      to("heart_beat.grace", trimmed),
		"defaultHeartBeat":                             noted("heart_beat", trimmed),
		"wireFormat.maxFrameSizeEnabled": unless("true",
			leftOut("amqd applies the frame limit of a port that speaks anything but OpenWire")),
		"diffServ":              unless("0", leftOut(unmarked)),
		"typeOfService":         unless("0", leftOut(unmarked)),
		"websocket.maxIdleTime": unless("0", leftOut(staysOpen)),
		"websocket.idleTimeout": unless("0", leftOut(staysOpen)),
		"wireFormat.sizePrefixDisabled": unless("false",
			leftOut("amqd always sends and expects the size of a frame; clients follow")),

		"needClientAuth": unless("false",
			blocking("this listener has no TLS, so it cannot ask for a certificate; give its scheme ssl")),
		"jetty.config":            unless("", blocking("amqd runs no Jetty, and this file may guard access")),
		"minmumWireFormatVersion": unless("0 1", blocking("amqd admits clients of every OpenWire version")),
	},
	tuning: `backlog closeAsync connectionTimeout daemon dynamicManagement ioBufferSize jmxPort keepAlive
		logWriterName maxConnectionThreadPoolSize protocolDetectionTimeOut
		reuseAddress socketBufferSize soLinger soTimeout startLogging tcpNoDelay threadName trace
		useLocalHost useQueueForAccept wireFormat.host wireFormat.includePlatformDetails`,
}

var tlsListenerOptions = &rule{
	tuning: listenerOptions.tuning,
	attrs: with(listenerOptions.attrs, attrs{
		"needClientAuth":      noted("tls.client_auth", boolean),
		"wantClientAuth":      noted("tls.client_auth", boolean),
		"enabledProtocols":    to("tls.protocols", trimmed),
		"enabledCipherSuites": to("tls.cipher_suites", trimmed),
		"verifyHostName":      to("tls.verify_host_name", boolean),

		// Only wss has these.
		"keyStore":    unless("", blocking("amqd takes keys from an sslContext; put this store there")),
		"trustStore":  unless("", blocking("amqd takes keys from an sslContext; put this store there")),
		"sniRequired": unless("false", blocking("amqd admits a TLS client whatever host name it asks for")),
	}),
}

var connections = numeric("a whole number", func(n int64) string {
	if n < 0 || n >= math.MaxInt32 {
		return "unlimited"
	}
	return strconv.FormatInt(n, 10)
})

package xbean

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/config/internal/uri"
)

var transportConnector = &rule{
	entry: "listeners",
	attrs: attrs{
		"name":                         to("name", trimmed),
		"uri":                          noted("address", trimmed),
		"allowLinkStealing":            to("link_stealing", boolean),
		"updateClusterClients":         to("cluster_clients.update", boolean),
		"updateClusterClientsOnRemove": to("cluster_clients.update_on_remove", boolean),
		"rebalanceClusterClients":      to("cluster_clients.rebalance", boolean),
		"updateClusterFilter":          to("cluster_clients.filter", trimmed),
		"autoStart":                    noted("address", boolean),

		"discoveryUri":                         unless("", leftOut("amqd does not advertise itself; give clients and brokers its address")),
		"maximumConsumersAllowedPerConnection": unless("", leftOut("amqd has one such limit for all ports, limits.consumers_per_connection")),
		"maximumProducersAllowedPerConnection": unless("", leftOut("amqd does not limit producers by port")),
	},
	tuning: "auditNetworkProducers disableAsyncDispatch displayStackTrace enableStatusMonitor taskRunnerFactory warnOnRemoteClose",
	holds: rules{
		"publishedAddressPolicy":     judged(leftOut("amqd chooses the address that it publishes")),
		"discoveryAgent":             judged(leftOut("amqd does not advertise itself; give clients and brokers its address")),
		"messageAuthorizationPolicy": judged(blocking(javaGuard)),
	},
	then: func(r *reader, e *element, listener *tree.Node) {
		if !r.listenerURI(e, listener) || !r.startsByItself(e, listener) {
			r.drop("listeners", e)
		}
	},
}

// drop takes back the entry that e has just filled, and all that was reported of it but problems.
func (r *reader) drop(list string, e *element) {
	entries := r.root.Get(list)
	entries.Children = entries.Children[:len(entries.Children)-1]
	problems := slices.DeleteFunc((*r.report)[e.firstFinding:], func(f tree.Finding) bool { return f.Level < tree.Warning })
	*r.report = (*r.report)[:e.firstFinding+len(problems)]
}

func (r *reader) startsByItself(e *element, node *tree.Node) bool {
	if note(node, "autoStart", "") == "false" {
		r.report.Add(tree.Warning, e.at, `is left out, since it has autoStart="false"`)
		return false
	}
	return true
}

// uri returns a connector's URI, or reports why there is none.
func (r *reader) uri(e *element, node *tree.Node) (uri.URI, tree.Source, bool) {
	given := node.Get(notePrefix + "uri")
	if given == nil {
		if _, written := e.attr("uri"); !written { // else its value has been reported
			r.refuse(e.at, waiverOf(e), "has no uri")
		}
		return uri.URI{}, e.at, false
	}
	u, err := uri.Parse(given.Text)
	if err != nil {
		r.report.Add(tree.Error, given.Source, "%v", err)
	}
	return u, given.Source, err == nil
}

var (
	// protocols has the schemes without their "+nio" and "+ssl".
	protocols = map[string]string{
		"tcp": "openwire", "nio": "openwire", "ssl": "openwire", "auto": "auto", "stomp": "stomp", "ws": "ws", "wss": "ws",
	}
	foreignSchemes = []string{"amqp", "mqtt", "vm", "udp", "http", "https", "multicast", "peer", "xmpp"}
)

func (r *reader) listenerURI(e *element, listener *tree.Node) bool {
	u, at, ok := r.uri(e, listener)
	if !ok {
		return false
	}
	parts := strings.Split(u.Scheme, "+")
	if slices.Contains(foreignSchemes, parts[0]) {
		r.report.Add(tree.Warning, at, "amqd does not speak %s, so %s is not opened", parts[0], u.Address)
		return false
	}
	if protocols[parts[0]] == "" || slices.ContainsFunc(parts[1:], func(p string) bool { return p != "nio" && p != "ssl" }) {
		known := append(slices.Sorted(maps.Keys(protocols)), "nio+ssl", "stomp+nio", "stomp+ssl", "auto+nio", "auto+ssl")
		r.report.Add(tree.Error, at, "unknown scheme %.40q%s", u.Scheme, tree.Suggest(u.Scheme, known))
		return false
	}
	listener.Set("protocol", protocols[parts[0]], at)
	listener.Set("address", u.Address, at)
	options := listenerOptions
	if slices.Contains(parts, "ssl") || parts[0] == "wss" {
		listener.Make("tls", tree.Map, at)
		options = tlsListenerOptions
	}
	for _, name := range slices.Sorted(maps.Keys(u.Options)) {
		r.listenerOption(listener, at, name, u.Options[name], options)
	}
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

// listenerOption only warns of an unknown option, since Classic starts in spite of one.
func (r *reader) listenerOption(listener *tree.Node, at tree.Source, written, value string, options *rule) {
	at.Name = "transportConnector option " + written
	name := strings.TrimPrefix(strings.TrimPrefix(written, "transport."), "socket.")
	switch known, ok := options.attrs[name]; {
	case ok:
		r.set(listener, at, name, value, known)
	case options.tunes(name) || strings.HasPrefix(name, "websocket.") || strings.HasPrefix(name, "jetty."):
		r.report.Add(tree.NoEffect, at, tuningReason)
	case strings.HasPrefix(name, "jms."):
		r.report.Add(tree.NoEffect, at, "belongs in a client's URL")
	case tlsListenerOptions.attrs[name].path != "":
		r.report.Add(tree.Warning, at, "is ignored, since this listener has no TLS")
	default:
		r.report.Add(tree.Warning, at, "is unknown, and ignored%s", tree.Suggest(name, options.names()))
	}
}

var listenerOptions = &rule{
	attrs: attrs{
		"maximumConnections":                           to("max_connections", connections),
		"allowLinkStealing":                            to("link_stealing", boolean),
		"connectAttemptTimeout":                        to("handshake_timeout", millis),
		"wireFormat.maxFrameSize":                      to("max_frame_size", size),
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
		"wireFormat.maxFrameSizeEnabled":               unless("true", leftOut("amqd always applies its frame limit")),
		"wireFormat.sizePrefixDisabled":                unless("false", leftOut("amqd always sends and expects the size of a frame; clients follow")),
		"wireFormat.maxDataLength":                     unless("", leftOut("amqd limits whole frames, by wireFormat.maxFrameSize")),
		"auto.protocols":                               unless("", leftOut("an auto listener accepts both OpenWire and STOMP")),
	},
	tuning: `backlog closeAsync connectionTimeout daemon diffServ dynamicManagement ioBufferSize jmxPort keepAlive
		keepAliveResponseRequired logWriterName maxConnectionThreadPoolSize minmumWireFormatVersion protocolDetectionTimeOut
		reuseAddress socketBufferSize soLinger soTimeout soWriteTimeout startLogging tcpNoDelay threadName trace
		typeOfService useKeepAlive useQueueForAccept wireFormat.host wireFormat.includePlatformDetails`,
}

var tlsListenerOptions = &rule{
	tuning: listenerOptions.tuning,
	attrs: with(listenerOptions.attrs, attrs{
		"needClientAuth":      noted("tls.client_auth", boolean),
		"wantClientAuth":      noted("tls.client_auth", boolean),
		"enabledProtocols":    to("tls.protocols", trimmed),
		"enabledCipherSuites": to("tls.cipher_suites", trimmed),
		"verifyHostName":      to("tls.verify_host_name", boolean),
	}),
}

var connections = numeric("a whole number", func(n int64) string {
	if n < 0 || n >= math.MaxInt32 {
		return "unlimited"
	}
	return strconv.FormatInt(n, 10)
})

// uriList is the rule of a list of bare URIs, each of which stands for a connector.
func uriList(connector *rule) *rule {
	return wrapper(rules{"value": {then: func(r *reader, e *element, root *tree.Node) {
		r.apply(&element{name: e.name, at: e.at, attrs: []attribute{{"uri", e.text, e.at.Line}}}, connector, root)
	}}})
}

const byDiscovery = "amqd does not discover brokers; list them in static:(tcp://HOST:PORT,...)"

var networkConnectors = &rule{holds: rules{"networkConnector": networkConnector}, others: blocking(byDiscovery)}

var networkConnector = &rule{
	entry: "network",
	attrs: attrs{
		"name":                                to("name", trimmed),
		"uri":                                 noted("to", trimmed),
		"duplex":                              to("duplex", boolean),
		"userName":                            to("user", nil),
		"password":                            to("password", nil),
		"remoteUserName":                      to("remote_user", nil),
		"remotePassword":                      to("remote_password", nil),
		"networkTTL":                          noted("message_ttl and consumer_ttl", limit),
		"messageTTL":                          to("message_ttl", limit),
		"consumerTTL":                         to("consumer_ttl", limit),
		"destinationFilter":                   to("destination_filter", trimmed),
		"staticBridge":                        to("static_only", boolean),
		"dynamicOnly":                         to("dynamic_only", boolean),
		"syncDurableSubs":                     to("sync_durable", boolean),
		"bridgeTempDestinations":              to("temp_destinations", boolean),
		"useVirtualDestSubs":                  to("virtual_consumers", boolean),
		"conduitSubscriptions":                to("conduit", boolean),
		"conduitNetworkQueueSubscriptions":    to("conduit_network_queues", boolean),
		"decreaseNetworkConsumerPriority":     to("decrease_priority", boolean),
		"consumerPriorityBase":                to("priority_base", whole),
		"suppressDuplicateTopicSubscriptions": to("suppress_duplicate_topics", boolean),
		"suppressDuplicateQueueSubscriptions": to("suppress_duplicate_queues", boolean),
		"advisoryForFailedForward":            to("advisory_for_failed_forward", boolean),
		"prefetchSize":                        to("prefetch", whole),
		"advisoryPrefetchSize":                to("advisory_prefetch", positive),
		"advisoryAckPercentage":               to("advisory_ack_percentage", percent),
		"alwaysSyncSend":                      to("always_sync_send", boolean),
		"dispatchAsync":                       to("dispatch_async", boolean),
		"checkDuplicateMessagesOnDuplex":      to("check_duplicates_on_duplex", boolean),
		"useCompression":                      to("compress", boolean),
		"clientIdToken":                       to("client_id_token", nil),
		"autoStart":                           noted("network", boolean),
	},
	tuning: "brokerName brokerURL gcDestinationViews gcSweepTime localUri objectName useBrokerNameAsIdSees",
	holds: rules{
		"dynamicallyIncludedDestinations": destinationList("include"),
		"excludedDestinations":            destinationList("exclude"),
		"staticallyIncludedDestinations":  destinationList("static"),
		"durableDestinations":             destinationList("durable"),
		"sslContext":                      sslContext,
		"discoveryAgent":                  judged(blocking(byDiscovery)),
		"connectionFilter":                judged(blocking(javaGuard)),
	},
	then: func(r *reader, e *element, bridge *tree.Node) {
		if !r.bridgeURI(e, bridge) || !r.startsByItself(e, bridge) {
			r.drop("network", e)
		}
		for _, path := range []string{"message_ttl", "consumer_ttl"} {
			if ttl := bridge.Get(notePrefix + "networkTTL"); ttl != nil && bridge.Get(path) == nil {
				bridge.Set(path, ttl.Text, ttl.Source)
			}
		}
	},
}

func (r *reader) bridgeURI(e *element, bridge *tree.Node) bool {
	u, at, ok := r.uri(e, bridge)
	if ok && u.Members == nil && protocols[strings.Split(u.Scheme, "+")[0]] == "" {
		r.refuse(at, waiverOf(e), "is a bridge by "+u.Scheme+", but "+byDiscovery)
		return false
	}
	bridge.Set("to", note(bridge, "uri", ""), at)
	return ok
}

var sslContext = repeated("sslContext", &rule{
	attrs: attrs{
		"keyStore":            to("tls.key_store", resource),
		"keyStorePassword":    to("tls.key_store_password", nil),
		"keyStoreKeyPassword": to("tls.key_password", nil),
		"trustStore":          to("tls.trust_store", resource),
		"trustStorePassword":  to("tls.trust_store_password", nil),
		"crlPath":             to("tls.crl", resource),
	},
	tuning: "keyStoreAlgorithm keyStoreType protocol provider secureRandom secureRandomAlgorithm trustStoreAlgorithm trustStoreType",
	others: blocking("amqd takes keys only from keyStore and trustStore"),
})

// systemKeyStores uses the JVM's stores, as Classic does without an sslContext.
func (r *reader) systemKeyStores(root *tree.Node) {
	if root.Get("tls") != nil {
		return
	}
	for _, name := range []string{"keyStore", "keyStorePassword", "trustStore", "trustStorePassword"} {
		if value := r.scope.system["javax.net.ssl."+name]; value != "" {
			r.set(root, tree.Source{File: "ACTIVEMQ_OPTS", Name: "javax.net.ssl." + name}, name, value, sslContext.attrs[name])
		}
	}
}

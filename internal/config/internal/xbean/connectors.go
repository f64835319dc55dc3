package xbean

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/uri"
)

// javaMaxInt is how Classic writes "no limit".
const javaMaxInt = "2147483647"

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

		"discoveryUri": unless("",
			leftOut("amqd does not advertise itself; give clients and brokers its address")),
		"maximumConsumersAllowedPerConnection": unless(javaMaxInt,
			blocking("amqd has one such limit for all ports, limits.consumers_per_connection")),
		"maximumProducersAllowedPerConnection": unless(javaMaxInt,
			blocking("amqd has one such limit for all ports: limits.consumers_per_connection bounds producers too")),
	},
	tuning: "auditNetworkProducers disableAsyncDispatch displayStackTrace enableStatusMonitor taskRunnerFactory warnOnRemoteClose",
	holds: rules{
		"publishedAddressPolicy":     publishedAddressPolicy,
		"discoveryAgent":             judged(leftOut("amqd does not advertise itself; give clients and brokers its address")),
		"messageAuthorizationPolicy": judged(blocking(javaGuard)),
	},
	then: func(r *reader, e *element, listener *tree.Node) {
		keep := r.applyListenerURI(e, listener)
		if keep {
			keep = r.applyAutoStart(e, listener)
		}
		if !keep {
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

// applyAutoStart warns of a connector that Classic would not start, which is then left out.
func (r *reader) applyAutoStart(e *element, node *tree.Node) (keep bool) {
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
		keep := r.applyBridgeURI(e, bridge)
		if keep {
			keep = r.applyAutoStart(e, bridge)
		}
		if !keep {
			r.drop("network", e)
		}
		r.networkTTL(bridge)
	},
}

// networkTTL overrides the two limits that it stands for, since Spring sets attributes in alphabetical order.
func (r *reader) networkTTL(bridge *tree.Node) {
	ttl := bridge.Get(notePrefix + "networkTTL")
	if ttl == nil {
		return
	}
	for _, path := range []string{"message_ttl", "consumer_ttl"} {
		if own := bridge.Get(path); own != nil && own.Text != ttl.Text {
			r.report.Add(tree.Warning, own.Source,
				"is overridden by networkTTL, as in Classic; to apply it, write messageTTL and consumerTTL in place of networkTTL")
		}
		bridge.Set(path, ttl.Text, ttl.Source)
	}
}

func (r *reader) applyBridgeURI(e *element, bridge *tree.Node) (keep bool) {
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
		"trustStoreAlgorithm": unless("PKIX SunX509 SunPKIX X509 X.509", blocking(javaGuard)),
	},
	tuning: "keyStoreAlgorithm keyStoreType protocol provider secureRandom secureRandomAlgorithm trustStoreType",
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

const noOnlineRevocation = "amqd asks no server whether a certificate is revoked; give it the lists as a file, by tls.crl or sslContext's crlPath"

// onlineRevocation refuses the JVM's switches for revocation, which would keep out certificates that amqd admits.
func (r *reader) onlineRevocation(root *tree.Node) {
	if root.Get("tls.trust_store") == nil {
		return
	}
	const property = "com.sun.net.ssl.checkRevocation"
	if strings.EqualFold(r.scope.system[property], "true") {
		r.refuse(tree.Source{File: "ACTIVEMQ_OPTS", Name: property}, "checkRevocation", noOnlineRevocation)
	}
	// Java takes a path or a URL, after a second "=" if the file replaces the JVM's own.
	named, _ := directory(r, strings.TrimPrefix(r.scope.system["java.security.properties"], "="))
	path := cmp.Or(named, r.scope.inConf("java.security"))
	file, err := r.readProperties(path)
	switch {
	case errors.Is(err, fs.ErrNotExist): // Java, too, starts without it
	case err != nil:
		r.report.Add(tree.Error, tree.Source{File: path}, "cannot tell whether it sets ocsp.enable: %v; mend the file, or remove it", err)
	case file.GetBool("ocsp.enable", false):
		r.refuse(tree.Source{File: path, Name: "ocsp.enable"}, "ocsp.enable", noOnlineRevocation)
	}
}

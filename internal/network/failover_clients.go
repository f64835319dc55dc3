package network

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/transport"
	"github.com/amqd/amqd/openwire"
)

// failoverClients are the clients of one port that are told of other brokers.
type failoverClients struct {
	port    *transport.Port
	filter  []*regexp.Regexp
	urls    []string // this broker's first
	next    int      // which of them the next client is sent to, when rebalancing
	clients map[*func(*openwire.ConnectionControl)]struct{}
}

// UpdateClient implements protocol.BridgeHost.
func (n *Network) UpdateClient(
	port *transport.Port, info *openwire.ConnectionInfo, send func(*openwire.ConnectionControl),
) (stop func()) {
	p := &n.peers
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.clientsLocked(port)
	// One that has just been moved must not be moved again.
	send(a.control(port.Endpoint.ClusterClients.Rebalance && !info.FailoverReconnect))
	a.clients[&send] = struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(a.clients, &send)
	}
}

func (p *peers) clientsLocked(port *transport.Port) *failoverClients {
	if a := p.ports[port]; a != nil {
		return a
	}
	a := &failoverClients{port: port, clients: map[*func(*openwire.ConnectionControl)]struct{}{}}
	for _, pattern := range port.Endpoint.ClusterClients.Filter {
		if whole, err := regexp.Compile("^(?:" + pattern + ")$"); err == nil { // the settings were checked
			a.filter = append(a.filter, whole)
		}
	}
	a.update(p.advertisedLocked())
	if p.ports == nil {
		p.ports = map[*transport.Port]*failoverClients{}
	}
	p.ports[port] = a
	return a
}

func (p *peers) updateClientsLocked(removal bool) {
	for port, a := range p.ports {
		settings := port.Endpoint.ClusterClients
		changed := a.update(p.advertisedLocked())
		if changed && (!removal || settings.UpdateOnRemove) {
			for send := range a.clients {
				(*send)(a.control(settings.Rebalance))
			}
		}
	}
}

// advertisedLocked returns the peers that clients may be told of.
func (p *peers) advertisedLocked() (advertised []*peer) {
	for _, each := range p.present {
		if !each.since.IsZero() && each.trusted() {
			advertised = append(advertised, each)
		}
	}
	for _, each := range p.present {
		told := slices.ContainsFunc(advertised, func(other *peer) bool { return other.info.BrokerURL == each.info.BrokerURL })
		if !each.since.IsZero() && !told {
			p.warnings.Warn(p.log, "failover clients are not told of a broker that has dialled this one; if they should be, "+
				`add the group of its bridge's login to security.trusted_bridges, or "*" if this broker has no logins`,
				logrus.Fields{"peer": each.info.BrokerName})
		}
	}
	return advertised
}

// update reports whether the list of brokers has changed.
func (a *failoverClients) update(advertised []*peer) bool {
	urls := []string{a.port.URL()}
	for _, each := range advertised {
		info := each.info
		named := len(a.filter) == 0 || slices.ContainsFunc(a.filter, func(r *regexp.Regexp) bool { return r.MatchString(info.BrokerName) })
		if named && isSocketURL(info.BrokerURL) && !slices.Contains(urls, info.BrokerURL) {
			urls = append(urls, info.BrokerURL)
		}
	}
	changed := !slices.Equal(urls, a.urls)
	a.urls = urls
	return changed
}

// plainURL leaves out options and lists, by which a peer could make clients do more than connect.
var plainURL = regexp.MustCompile(`^(tcp|ssl|nio|nio\+ssl|auto|auto\+ssl|auto\+nio|auto\+nio\+ssl)://[\w.\-:\[\]]+$`)

func isSocketURL(url string) bool { return plainURL.MatchString(url) }

// control lists the brokers. A client that is to rebalance goes to the first, so the list is rotated each time.
func (a *failoverClients) control(rebalance bool) *openwire.ConnectionControl {
	first := 0
	if rebalance {
		first = a.next % len(a.urls)
		a.next++
	}
	urls := slices.Concat(a.urls[first:], a.urls[:first])
	if query := a.port.Endpoint.ClusterClients.URIQuery; query != "" {
		for i := range urls {
			urls[i] += "?" + query
		}
	}
	return &openwire.ConnectionControl{ConnectedBrokers: strings.Join(urls, ","), RebalanceConnection: rebalance}
}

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
	fc := p.clientsLocked(port)
	// One that has just been moved must not be moved again.
	send(fc.control(port.Endpoint().ClusterClients.Rebalance && !info.FailoverReconnect))
	fc.clients[&send] = struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(fc.clients, &send)
	}
}

func (p *peers) clientsLocked(port *transport.Port) *failoverClients {
	if fc := p.ports[port]; fc != nil {
		return fc
	}
	fc := &failoverClients{port: port, clients: map[*func(*openwire.ConnectionControl)]struct{}{}}
	fc.update(p.advertisedLocked())
	if p.ports == nil {
		p.ports = map[*transport.Port]*failoverClients{}
	}
	p.ports[port] = fc
	return fc
}

func (p *peers) updateClientsLocked(removal bool) {
	for port, fc := range p.ports {
		if port.IsClosed() {
			delete(p.ports, port)
			continue
		}
		settings := port.Endpoint().ClusterClients
		changed := fc.update(p.advertisedLocked())
		if changed && (!removal || settings.UpdateOnRemove) {
			for send := range fc.clients {
				(*send)(fc.control(settings.Rebalance))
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
func (fc *failoverClients) update(advertised []*peer) bool {
	urls := []string{fc.port.URL()}
	filter := fc.port.Endpoint().ClusterClients.Filter
	for _, each := range advertised {
		info := each.info
		named := len(filter) == 0 || slices.ContainsFunc(filter, func(pattern string) bool {
			matched, _ := regexp.MatchString("^(?:"+pattern+")$", info.BrokerName) // the settings were checked
			return matched
		})
		if named && isSocketURL(info.BrokerURL) && !slices.Contains(urls, info.BrokerURL) {
			urls = append(urls, info.BrokerURL)
		}
	}
	changed := !slices.Equal(urls, fc.urls)
	fc.urls = urls
	return changed
}

// plainURL leaves out options and lists, by which a peer could make clients do more than connect.
var plainURL = regexp.MustCompile(`^(tcp|ssl|nio|nio\+ssl|auto|auto\+ssl|auto\+nio|auto\+nio\+ssl)://[\w.\-:\[\]]+$`)

func isSocketURL(url string) bool { return plainURL.MatchString(url) }

// control lists the brokers. A client that is to rebalance goes to the first, so the list is rotated each time.
func (fc *failoverClients) control(rebalance bool) *openwire.ConnectionControl {
	first := 0
	if rebalance {
		first = fc.next % len(fc.urls)
		fc.next++
	}
	urls := slices.Concat(fc.urls[first:], fc.urls[:first])
	if query := fc.port.Endpoint().ClusterClients.URIQuery; query != "" {
		for i := range urls {
			urls[i] += "?" + query
		}
	}
	return &openwire.ConnectionControl{ConnectedBrokers: strings.Join(urls, ","), RebalanceConnection: rebalance}
}

package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/loopback"
)

// Replication makes the broker one node of a group that shares its store by Raft.
type Replication struct {
	// ID names this node among Peers.
	ID string `yaml:"id"`
	// Peers gives the HOST:PORT of every node, this one included, by its id.
	Peers map[string]string `yaml:"peers"`
	// Listen is where this node listens for its peers, if not at its address in Peers.
	Listen string `yaml:"listen"`
	// TLS makes the nodes prove themselves to each other. It takes nothing from
	// the broker's own TLS, whose trust store vouches for clients.
	TLS *TLS `yaml:"tls"`
	// AllowRemoteWithoutTLS accepts addresses beyond loopback although TLS is nil.
	AllowRemoteWithoutTLS bool `yaml:"allow_remote_without_tls"`
	// ElectionTimeout is how long the leader may be silent before it is replaced.
	ElectionTimeout time.Duration `yaml:"election_timeout" default:"500ms"`
}

const (
	fewestPeers, mostPeers  = 3, 7
	shortestElectionTimeout = 50 * time.Millisecond
)

var nodeID = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,63}$`)

func (k *checker) replication(r *Replication) {
	if r == nil {
		return
	}
	if k.config.Memory {
		k.errorf("replication", "needs a store on disk; leave out memory")
	}
	ids := slices.Sorted(maps.Keys(r.Peers))
	switch n := len(ids); {
	case n < fewestPeers || n > mostPeers:
		k.errorf("replication.peers", "name three or five nodes, as in peers: {a: 127.0.0.1:7001, b: 127.0.0.1:7002, c: 127.0.0.1:7003}")
	case n%2 == 0:
		k.warnf("replication.peers", "%d nodes survive no more failures than %d", n, n-1)
	}
	if len(ids) > 0 && !slices.Contains(ids, r.ID) {
		k.errorf("replication.id", "cannot be %.80q: want one of the peers, %s", r.ID, strings.Join(ids, ", "))
	}
	if r.ElectionTimeout > 0 && r.ElectionTimeout < shortestElectionTimeout {
		k.errorf("replication.election_timeout", "cannot be below %v", shortestElectionTimeout)
	}
	k.peers(r, ids)
	k.peerTLS(r.TLS)
	own := cmp.Or(r.Listen, r.Peers[r.ID])
	for _, e := range Endpoints(k.config) {
		if own != "" && samePort(e.Address, own) {
			k.errorf(join("replication.peers", r.ID), "%s listens on that port already; choose another", k.describe(e.Path))
		}
	}
}

func (k *checker) peers(r *Replication, ids []string) {
	owners := map[string]string{}
	exposed := false // one such error says it all
	check := func(path string, err error) {
		if remote := errors.Is(err, errExposed); err != nil && (!remote || !exposed) {
			k.errorf(path, "%v", err)
			exposed = exposed || remote
		}
	}
	for _, id := range ids {
		path, address := join("replication.peers", id), strings.ToLower(r.Peers[id])
		check(path, CheckPeer(*r, id, r.Peers[id]))
		if owner, taken := owners[address]; taken {
			k.errorf(path, "node %q has that address already", owner)
		}
		owners[address] = id
	}
	if r.Listen != "" {
		check("replication.listen", r.checkAddress(r.Listen))
	}
}

// CheckPeer says why a node cannot be among the peers, if it cannot.
func CheckPeer(r Replication, id, address string) error {
	if !nodeID.MatchString(id) {
		return fmt.Errorf("%.80q cannot be a node's id: use up to 64 letters, digits, dots, hyphens and underscores", id)
	}
	if host, _, err := splitAddress(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return fmt.Errorf("%q does not name a host that the other nodes can reach; to listen on every interface, set replication.listen", address)
	}
	return r.checkAddress(address)
}

var errExposed = errors.New("is beyond loopback, where anyone who reaches it could read and change every message; " +
	"set replication.tls, or on a network that you trust, replication.allow_remote_without_tls")

func (r Replication) checkAddress(address string) error {
	switch host, port, err := splitAddress(address); {
	case err != nil:
		return fmt.Errorf("%.80q is no address: %w", address, err)
	case port == 0:
		return fmt.Errorf("%q has port 0, but the other nodes must know the port", address)
	case !loopback.IsHost(host) && r.TLS == nil && !r.AllowRemoteWithoutTLS:
		return fmt.Errorf("%q %w", address, errExposed)
	}
	return nil
}

func (k *checker) peerTLS(t *TLS) {
	if t == nil {
		return
	}
	if t.KeyStore == "" {
		k.errorf("replication.tls", "needs key_store, with this node's certificate and key")
	}
	if t.TrustStore == "" {
		k.errorf("replication.tls", "needs trust_store; every certificate that it vouches for may act as a node")
	}
	if t.ClientAuth != "" && t.ClientAuth != ClientAuthNeed {
		k.errorf("replication.tls.client_auth", "cannot be %q: nodes always show their certificates", t.ClientAuth)
	}
}

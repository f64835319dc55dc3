package node

import (
	"crypto/x509"

	"github.com/amqd/amqd/internal/admin/service"
)

// A keyHolder is an auth.ServerTLS or an auth.ClientTLS.
type keyHolder interface {
	Certificates() (presented, trusted []*x509.Certificate)
}

// certificates lists those in force, in no order.
func (n *Node) certificates() (all []service.Certificate) {
	add := func(use, name string, holder keyHolder) {
		presented, trusted := holder.Certificates()
		for store, certificates := range map[string][]*x509.Certificate{"key_store": presented, "trust_store": trusted} {
			for _, c := range certificates {
				all = append(all, service.Certificate{Use: use, Name: name, Store: store, Subject: c.Subject.String(), Expires: c.NotAfter})
			}
		}
	}
	k := n.keys.Load()
	for name, holder := range k.listeners {
		add("listener", name, holder)
	}
	for name, holder := range k.bridges {
		add("bridge", name, holder)
	}
	if k.nodes.server != nil {
		add("replication", n.config().Replication.ID, k.nodes.server)
	}
	return all
}

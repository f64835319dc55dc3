package node

import (
	"context"
	"crypto/tls"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/network"
	"github.com/amqd/amqd/internal/release"
)

// bridges are one instance's links to other brokers.
type bridges struct{ *network.Network }

// newBridges runs before the instance's broker starts.
func (n *Node) newBridges(inst *instance) *bridges {
	return &bridges{network.New(network.Options{
		Broker: inst.broker, Advisories: inst.advisories, Realm: n.realm, Audit: n.trail, Trouble: inst.trouble.Record, Logger: n.log,
		Version: release.Version(), URL: n.ports.url,
	})}
}

// start runs once the ports are bound, before they are served.
func (b *bridges) start(ctx context.Context, inst *instance) {
	inst.goroutines.Go(func() { b.Run(ctx) })
}

// connectors returns the bridges that the settings in force ask for. The caller holds n.reloading.
func (n *Node) connectors() (all []network.Connector) {
	settings := n.config()
	for _, plan := range config.Bridges(*settings) {
		keys := n.keys.Load().bridges[plan.Name]
		all = append(all, network.Connector{
			BridgePlan: plan, MaxFrameSize: settings.Limits.FrameSize.Bytes(),
			Secure: func(peer config.Peer) (*tls.Config, error) { return keys.PeerConfig(peer), nil },
		})
	}
	return all
}

package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/network"
	"github.com/amqd/amqd/internal/release"
)

// bridges are one instance's links to other brokers.
type bridges struct{ *network.Network }

// newBridges runs before the instance's broker starts.
func (n *Node) newBridges(inst *instance) *bridges {
	return &bridges{network.New(network.Options{
		Broker: inst.broker, Advisories: inst.advisories, Realm: n.realm, Audit: n.trail, Logger: n.log, Connectors: n.connectors,
		Version: release.Version(), URL: n.ports.url, MaxFrameSize: n.config().Limits.FrameSize.Bytes(),
	})}
}

// start runs once the ports are bound, before they are served.
func (b *bridges) start(ctx context.Context, inst *instance) {
	inst.goroutines.Go(func() { b.Run(ctx) })
}

// loadConnectors reads the bridges' keys, which outlive instances and follow reloads.
func (n *Node) loadConnectors() (err error) {
	for _, plan := range config.Bridges(*n.config()) {
		c := network.Connector{BridgePlan: plan}
		if plan.TLS != nil {
			keys, keysErr := auth.NewClientTLS(*plan.TLS)
			if keysErr != nil {
				err = errors.Join(err, fmt.Errorf("bridge %s: %w", plan.Name, keysErr))
			}
			c.Secure = func(peer config.Peer) (*tls.Config, error) { return keys.PeerConfig(peer), nil }
			n.onReload(func(next config.Config) error {
				for _, b := range config.Bridges(next) {
					if b.Name == plan.Name && b.TLS != nil {
						return keys.Reload(*b.TLS)
					}
				}
				return nil
			})
		}
		n.connectors = append(n.connectors, c)
	}
	return err
}

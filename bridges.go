package amqd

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

// bridges are one term's links to other brokers.
type bridges struct{ *network.Network }

// newBridges runs before the term's broker starts.
func (s *Server) newBridges(t *term) (*bridges, error) {
	connectors, err := s.connectors()
	if err != nil {
		return nil, err
	}
	return &bridges{network.New(network.Options{
		Broker: t.broker, Advisories: t.advisories, Realm: s.realm, Logger: s.log, Connectors: connectors,
		Version: release.Version(), URL: s.ports.url, MaxFrameSize: s.config.Limits.FrameSize.Bytes(),
	})}, nil
}

// start runs once the ports are bound, before they are served.
func (b *bridges) start(ctx context.Context, t *term) {
	t.server.Bridges = b.Network
	t.work.Go(func() { b.Run(ctx) })
}

func (s *Server) connectors() (connectors []network.Connector, err error) {
	for _, plan := range s.config.Bridges() {
		c := network.Connector{BridgePlan: plan}
		if plan.TLS != nil {
			c.Secure = func(peer config.Peer) (*tls.Config, error) { return peerTLS(*plan.TLS, peer) }
			if _, keysErr := auth.NewClientTLS(*plan.TLS); keysErr != nil {
				err = errors.Join(err, fmt.Errorf("bridge %s: %w", plan.Name, keysErr))
			}
		}
		connectors = append(connectors, c)
	}
	return connectors, err
}

// peerTLS reads the key files for each dial, so that renewed certificates need no reload.
func peerTLS(settings config.TLS, peer config.Peer) (*tls.Config, error) {
	if peer.VerifyHostName != nil {
		settings.VerifyHostName = peer.VerifyHostName
	}
	keys, err := auth.NewClientTLS(settings)
	if err != nil {
		return nil, err
	}
	return keys.Config(peer.Address), nil
}

package amqd

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/amqd/amqd/internal/admin"
	"github.com/amqd/amqd/internal/admin/view"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/release"
)

// management is the HTTP port, which outlives instances.
type management struct {
	server  *Server
	node    *view.Node // nil if there is no such port
	stop    context.CancelFunc
	serving sync.WaitGroup
}

// startManagement runs once the data directory is ours, before the first instance.
func (s *Server) startManagement(storage storage) (*management, error) {
	ctx, stop := context.WithCancel(context.Background())
	m := &management{server: s, stop: stop}
	if !slices.ContainsFunc(s.ports.endpoints, func(e config.Endpoint) bool { return e.Protocol == config.ProtocolHTTP }) {
		return m, nil
	}
	m.node = &view.Node{Name: s.config().Name, Version: release.Version(), Started: time.Now(), Logger: s.log, Audit: s.trail}
	handler, err := admin.New(m.node, *s.config())
	if err != nil {
		return nil, err
	}
	if err := s.follow(handler.Reload); err != nil {
		return nil, err
	}
	manageCluster(storage, m.node, handler)
	ports, err := s.ports.open(config.ProtocolHTTP)
	if err != nil {
		return nil, err
	}
	m.serving.Go(func() { handler.Follow(ctx) })
	for _, port := range ports {
		m.serving.Go(func() { handler.Serve(ctx, port) })
	}
	return m, nil
}

// listen runs before the instance's broker starts.
func (m *management) listen(inst *instance) {
	if m.node != nil {
		inst.broker.Listen(&m.node.Feed)
	}
}

// attach shows an instance whose ports are bound. Requests that are under way at
// detach end with the broker, whose Close waits for them.
func (m *management) attach(inst *instance) (detach func()) {
	if m.node == nil {
		return func() {}
	}
	s := m.server
	return m.node.Attach(view.Parts{
		Broker: inst.broker, Store: inst.lease.Store, DataDir: s.config().Data,
		Listeners: s.ports.urls(), Advisories: inst.advisories.Alarms, Bridges: inst.bridges.describe,
	})
}

func (b *bridges) describe() (all []view.Bridge) {
	for _, s := range b.Status() {
		all = append(all, view.Bridge{
			Name: s.Name, URL: s.URL, RemoteName: s.PeerName, RemoteID: string(s.PeerID),
			Connected: s.Connected, Duplex: s.Duplex, Inbound: s.Inbound, Since: s.Since, Error: s.Error,
			Forwarded: s.Forwarded, Received: s.Received, Demands: s.Demands, Unconfirmed: s.Unconfirmed,
		})
	}
	return all
}

func (m *management) close() {
	m.stop()
	m.serving.Wait()
}

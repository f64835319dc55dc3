package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/amqd/amqd/internal/admin"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/release"
)

// management is the HTTP port, which outlives instances.
type management struct {
	node    *Node
	shown   *service.Node // nil if there is no such port
	stop    context.CancelFunc
	serving sync.WaitGroup
}

// startManagement runs once the data directory is ours, before the first instance.
func (n *Node) startManagement(storage storage) (*management, error) {
	ctx, stop := context.WithCancel(context.Background())
	m := &management{node: n, stop: stop}
	if !slices.ContainsFunc(n.ports.endpoints, func(e config.Endpoint) bool { return e.Protocol == config.ProtocolHTTP }) {
		return m, nil
	}
	m.shown = &service.Node{Name: n.config().Name, Version: release.Version(), Started: time.Now(), Logger: n.log, Audit: n.trail}
	handler, err := admin.New(m.shown, *n.config())
	if err != nil {
		return nil, err
	}
	if err := n.follow(handler.Reload); err != nil {
		return nil, err
	}
	manageCluster(storage, m.shown, handler)
	ports, err := n.ports.open(config.ProtocolHTTP)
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
	if m.shown != nil {
		inst.broker.Listen(&m.shown.Feed)
	}
}

// attach shows an instance whose ports are bound. Requests that are under way at
// detach end with the broker, whose Close waits for them.
func (m *management) attach(inst *instance) (detach func()) {
	if m.shown == nil {
		return func() {}
	}
	n := m.node
	return m.shown.Attach(service.Parts{
		Broker: inst.broker, Store: inst.lease.Store, DataDir: n.config().Data,
		Listeners: n.ports.urls(), Advisories: inst.advisories.Alarms, Bridges: inst.bridges.describe,
		Settings: func() config.Config { return *n.config() },
	})
}

func (b *bridges) describe() (all []service.Bridge) {
	for _, st := range b.Status() {
		all = append(all, service.Bridge{
			Name: st.Name, URL: st.URL, RemoteName: st.PeerName, RemoteID: string(st.PeerID),
			Connected: st.Connected, Duplex: st.Duplex, Inbound: st.Inbound, Since: st.Since, Error: st.Error,
			Forwarded: st.Forwarded, Received: st.Received, Demands: st.Demands, Unconfirmed: st.Unconfirmed,
		})
	}
	return all
}

func (m *management) close() {
	m.stop()
	m.serving.Wait()
}

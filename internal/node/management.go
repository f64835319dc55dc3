package node

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/release"
	"github.com/amqd/amqd/internal/transport"
)

// httpGrace lets the answer to a reload out of an HTTP port that this reload closes.
const httpGrace = 2 * time.Second

// management is the HTTP ports, which outlive instances.
type management struct {
	node    *Node
	storage storage
	shown   *service.Node
	handler *admin.Server // nil until there is an HTTP port
	ports   portGroup
	stop    context.CancelFunc
}

// startStandbyManagement opens the HTTP ports while another broker has the data directory. It
// returns nil if they must wait, as when that broker is on this machine and has them too.
func (n *Node) startStandbyManagement() *management {
	if n.config().Replication != nil { // the other is this same node, and its ports need the group
		return nil
	}
	m, err := n.startManagement(nil)
	if err != nil {
		n.log.WithError(err).Warn("the standby has no HTTP port, and so no /healthz, until it takes over")
	}
	return m
}

// startManagement runs before the first instance. A standby has no storage yet.
func (n *Node) startManagement(storage storage) (*management, error) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	ctx, stop := context.WithCancel(context.Background())
	m := &management{node: n, storage: storage, stop: stop}
	m.shown = &service.Node{Name: n.config().Name, Version: release.Version(), Started: time.Now(), Logger: n.log, Audit: n.trail}
	m.shown.Certificates = n.certificates
	m.ports = portGroup{
		protocols: []config.Protocol{config.ProtocolHTTP}, grace: httpGrace, ctx: ctx,
		serve: func(ctx context.Context, port *transport.Port) { m.handler.Serve(ctx, port) },
	}
	err := m.reload(*n.config())
	if err == nil {
		err = n.ports.open(&m.ports)
	}
	if err != nil {
		stop()
		return nil, err
	}
	n.ports.start(&m.ports)
	n.management = m
	return m, nil
}

// reload gives the handler its settings, and makes it for the first that have an HTTP port.
// Those that have none are not checked for its logins.
func (m *management) reload(c config.Config) (err error) {
	if !slices.ContainsFunc(config.Endpoints(c), func(e config.Endpoint) bool { return e.Protocol == config.ProtocolHTTP }) {
		return nil
	}
	if m.handler != nil {
		return m.handler.Reload(c)
	}
	if m.handler, err = admin.New(m.shown, c); err != nil {
		return err
	}
	m.handler.UsePermissionsOf(m.node.realm)
	manageCluster(m.storage, m.shown, m.handler)
	if group, replicated := m.storage.(*groupStorage); replicated {
		serveRelayed := m.handler.JoinGroup(group.member)
		m.ports.serving.Go(func() { serveRelayed(m.ports.ctx) })
	}
	m.handler.Handle(http.MethodPost+" "+api.Prefix+"/reload", m.serveReload)
	m.ports.serving.Go(func() { m.handler.Follow(m.ports.ctx) })
	m.ports.serving.Go(func() { m.shown.RecordSamples(m.ports.ctx) })
	return nil
}

// serveReload reloads this node, whether or not it leads.
func (m *management) serveReload(w http.ResponseWriter, _ *http.Request) error {
	outcome, err := m.node.Reload()
	if err != nil {
		return refusal{fmt.Errorf("%w\nthe reload failed, and has changed nothing", err), broker.ErrInvalid}
	}
	api.WriteJSON(w, service.Reloaded{ // whose lists are never null
		Changed: append([]string{}, outcome.Changed...), NeedRestart: append([]string{}, outcome.NeedRestart...),
	})
	return nil
}

// listen runs before the instance's broker starts.
func (m *management) listen(inst *instance) {
	m.shown.Feed.Follow(inst.trouble.Record)
	inst.broker.Listen(&m.shown.Feed)
}

// attach shows an instance whose ports are bound. Requests that are under way at
// detach end with the broker, whose Close waits for them.
func (m *management) attach(inst *instance) (detach func()) {
	n := m.node
	return m.shown.Attach(service.Parts{
		Broker: inst.broker, Store: inst.lease.Store, DataDir: n.config().Data,
		Listeners: n.ports.urls, Advisories: inst.advisories.Alarms, Bridges: inst.bridges.describe,
		Settings: func() config.Config { return *n.config() }, Refused: n.ports.refused, REST: inst.rest,
		Trouble: inst.trouble.Record, TroubleCounts: inst.trouble.listener.Counts,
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
	m.node.withReloadsHeld(func() {
		m.node.ports.forget(&m.ports)
		m.node.management = nil
	})
	m.ports.serving.Wait()
}

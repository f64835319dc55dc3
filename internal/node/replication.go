package node

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/replica"
	"github.com/amqd/amqd/internal/store"
)

// A groupStorage grants a lease, and so runs an instance, whenever this node leads its group.
type groupStorage struct {
	node   *Node
	disk   diskStorage
	member *replica.Node
}

// joinGroup takes disk over, even if it fails.
func (n *Node) joinGroup(disk diskStorage) (storage, error) {
	settings := n.config().Replication
	opts := replica.Options{
		ID: settings.ID, Peers: settings.Peers, Listen: settings.Listen, ElectionTimeout: settings.ElectionTimeout,
		MaxConnections: n.descriptors.Replication, Store: disk.opts, Logger: n.log,
	}
	if settings.TLS != nil {
		opts.ServerTLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			return n.keys.Load().nodes.server.Config().GetConfigForClient(hello)
		}}
		opts.ClientTLS = func(address string) *tls.Config { return n.keys.Load().nodes.client.Config(address) }
	}
	member, err := replica.Start(opts)
	if err != nil {
		return nil, errors.Join(err, disk.close())
	}
	n.withReloadsHeld(func() {
		n.member = member
		n.useKeys(n.keys.Load()) // a reload may have come while it started
	})
	go func() {
		<-member.Done()
		n.stop() // a node does not recover, and close tells why
	}()
	return &groupStorage{n, disk, member}, nil
}

// nodeKeys are the TLS of the connections between nodes, in both directions.
type nodeKeys struct {
	server *auth.ServerTLS
	client *auth.ClientTLS
}

func mutualTLS(r *config.Replication) config.TLS {
	settings := *r.TLS
	settings.ClientAuth = config.ClientAuthNeed
	return settings
}

func loadNodeKeys(r *config.Replication) (k nodeKeys, err error) {
	if k.server, err = auth.NewServerTLS(mutualTLS(r)); err != nil {
		return k, err
	}
	k.client, err = auth.NewClientTLS(mutualTLS(r))
	return k, err
}

func (k nodeKeys) verify(conn *tls.Conn, dialled string) error {
	if dialled != "" {
		return k.client.Config(dialled).VerifyConnection(conn.ConnectionState())
	}
	settings, err := k.server.Config().GetConfigForClient(&tls.ClientHelloInfo{Conn: conn})
	if err != nil {
		return err
	}
	return settings.VerifyConnection(conn.ConnectionState())
}

func (g *groupStorage) acquire(ctx context.Context) (lease, error) {
	g.node.started.raise()
	t, err := g.member.Lead(ctx)
	if err != nil {
		<-ctx.Done()
		return lease{}, ctx.Err()
	}
	spill, err := store.OpenScratch(g.disk.opts)
	if err != nil {
		t.Close()
		return lease{}, errors.Join(err, g.handOverLeadership(ctx))
	}
	return lease{
		Storage: broker.Storage{Store: t.Store(), Committer: t, Spill: spill},
		lost:    t.Done(),
		release: func() error {
			asked := isClosed(t.Done())
			t.Close()
			g.node.log.Info("this node has stopped serving clients")
			if err := spill.Close(); asked || ctx.Err() != nil {
				return err
			}
			return g.handOverLeadership(ctx)
		},
	}, nil
}

// handOverLeadership lets another node try when this one leads but cannot serve, as when its port is taken.
func (g *groupStorage) handOverLeadership(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return g.member.Transfer(ctx, "")
}

func (g *groupStorage) watch(ctx context.Context) error { return g.disk.watch(ctx) }

func (g *groupStorage) close() error { return errors.Join(g.member.Close(), g.disk.close()) }

package node

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/replica"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/engine"
)

// A storage is where each instance gets its stores.
type storage interface {
	// acquire waits until this node may serve.
	acquire(ctx context.Context) (lease, error)
	// watch returns an error once the storage is no longer this node's alone, or nil when ctx ends.
	watch(ctx context.Context) error
	close() error
}

// A lease is the stores of one instance.
type lease struct {
	broker.Storage
	lost    <-chan struct{} // closed if the instance must end; may be nil
	release func() error    // called once the broker has closed
}

// openStorage waits, as a standby, while another broker has the data directory.
func (n *Node) openStorage(ctx context.Context, onStandby func()) (storage, error) {
	if n.config().Memory {
		n.log.Warn("messages are kept in memory only, and are lost when the broker stops")
		return memoryStorage{}, nil
	}
	opts := store.Options{Dir: n.config().Data, FS: n.options.Disk, Logger: n.log}
	lock, err := store.Lock(ctx, opts, func() {
		n.log.WithField("data", absolute(opts.Dir)).Info("another broker has the data directory; waiting as its standby")
		onStandby()
		n.started.raise()
	})
	if err != nil {
		return nil, err
	}
	opts.FS = lock.Disk()
	n.log.WithField("data", absolute(opts.Dir)).Info("the broker has locked its data directory")
	opts.Files = engine.NewFileCache(n.descriptors.Files)
	disk := diskStorage{opts, lock}
	if n.config().Replication != nil {
		return n.joinGroup(disk)
	}
	if err := replica.CheckSingle(opts); err != nil {
		return nil, errors.Join(err, disk.close())
	}
	return disk, nil
}

// absolute is for display, so a path that cannot be resolved stays as it is.
func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}

type memoryStorage struct{}

func (memoryStorage) acquire(context.Context) (lease, error) {
	return lease{release: func() error { return nil }}, nil
}

func (memoryStorage) watch(context.Context) error { return nil }

func (memoryStorage) close() error { return nil }

type diskStorage struct {
	opts store.Options
	lock *engine.DirectoryLock
}

func (d diskStorage) acquire(context.Context) (lease, error) {
	// First, as that deletes what a crash left of the last spill, and recovery may need the space.
	spill, err := store.OpenScratch(d.opts)
	if err != nil {
		return lease{}, err
	}
	durable, err := store.Open(d.opts)
	if err != nil {
		return lease{}, errors.Join(err, spill.Close())
	}
	return lease{
		Storage: broker.Storage{Store: durable, Spill: spill},
		release: func() error { return errors.Join(spill.Close(), durable.Close()) },
	}, nil
}

func (d diskStorage) watch(ctx context.Context) error { return d.lock.Watch(ctx) }

func (d diskStorage) close() error {
	d.opts.Files.Unref()
	return d.lock.Close()
}

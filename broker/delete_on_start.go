package broker

import (
	"errors"
	"slices"

	"github.com/amqd/amqd/internal/store"
)

var errFirstDeleteOnStart = errors.New("deleteAllMessagesOnStartup (delete_on_start) would delete messages or durable subscriptions " +
	"that were stored before it took effect; to keep them, take the attribute out or set delete_on_start: false in YAML; " +
	"to delete them, empty the store once by moving the data directory away")

// checkDeleteOnStart lets the option take effect only on a store that has nothing to lose,
// or was started under it before. The first release ignored it, and its data must survive an upgrade.
func (b *Broker) checkDeleteOnStart() error {
	durable := b.storage.Store
	if !b.settings().DeleteOnStart || durable == nil {
		return nil
	}
	allowed, err := durable.AllowsDeleteOnStart()
	if err != nil || allowed {
		return err
	}
	state, err := durable.Recover()
	if err != nil {
		return err
	}
	if len(state.Branches) > 0 || slices.ContainsFunc(state.Queues, isLostByDeletion) {
		return errFirstDeleteOnStart
	}
	return durable.AllowDeleteOnStart()
}

func isLostByDeletion(q store.QueueState) bool {
	hasMessages := slices.Max(q.Counts[:]) > 0
	return q.Kind == store.KindSubscription || hasMessages && q.Kind != store.KindScheduler
}

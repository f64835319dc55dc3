package broker_test

import (
	"testing"
	"testing/synctest"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/storetest"
)

// mixedGroup commits as the leader of a group does that still has a node of the first release.
type mixedGroup struct{ *store.Store }

func (mixedGroup) Writable() store.Format { return store.FormatFirst }

func TestTroubleWaitsForEveryNodeToBeUpgraded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, policy.Set{}, storetest.NewDisk())
		leader, err := broker.New(broker.Options{Storage: broker.Storage{Store: r.storage.Store, Committer: mixedGroup{r.storage.Store}}})
		r.check(err)
		if single, mixed := r.operator().MayPutTrouble(), leader.Operator().MayPutTrouble(); !single || mixed {
			t.Errorf("a single broker may write it: %v; a mixed group may: %v", single, mixed)
		}
		r.check(leader.Close())
	})
}

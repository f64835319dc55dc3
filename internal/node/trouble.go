package node

import (
	"context"
	"fmt"
	"slices"

	"github.com/amqd/amqd/internal/trouble"
)

// troubleRecord is an instance's record of trouble, and what fills it.
type troubleRecord struct {
	*trouble.Record
	listener *trouble.Listener
}

// loadTrouble runs before the instance's broker starts. A node with no HTTP port keeps
// the record too, since another node of its group, or its next start, may have one.
func (n *Node) loadTrouble(inst *instance) troubleRecord {
	record, err := trouble.Load(inst.broker.Operator())
	if err != nil {
		n.log.WithError(err).Warn("some of the record of trouble cannot be read, and is left out")
	}
	t := troubleRecord{record, trouble.NewListener(record)}
	inst.broker.Listen(t.listener)
	return t
}

// saveTrouble keeps the record in the store. Call stop after the clients have gone, and before the broker closes.
func (inst *instance) saveTrouble() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		inst.trouble.Save(ctx, inst.broker.Operator())
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// recordLeader notes that this node serves, if it is in a group. A broker that is rebuilt within one term is no change.
func (t troubleRecord) recordLeader(storage storage) {
	group, replicated := storage.(*groupStorage)
	if !replicated {
		return
	}
	status := group.member.Status()
	term, text := fmt.Sprint("term ", status.Term), "node "+status.ID+" leads the group"
	for _, before := range slices.Backward(t.Entries()) {
		if before.Kind != trouble.LeaderChanged {
			continue
		}
		if before.Reason == term {
			return
		}
		text += "; the last to lead was node " + before.ClientID
		break
	}
	t.Add(trouble.Event{Kind: trouble.LeaderChanged, Reason: term, Client: trouble.Client{ID: status.ID}}, func() string { return text })
}

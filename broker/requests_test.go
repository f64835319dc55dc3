package broker_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// noSecrets allows all but reading what starts with "secret".
type noSecrets struct{}

func (noSecrets) Allow(right policy.Right, d openwire.Destination) error {
	if right == policy.Read && strings.HasPrefix(d.Name, "secret") {
		return errors.New("it is secret")
	}
	return nil
}

func TestStatisticsTellOnlyOfWhatTheUserMayRead(t *testing.T) {
	r := newRig(t, policy.Set{}, nil)
	root := r.connect()
	for _, name := range []string{"open", "secret", "open,secret"} {
		root.send(root.message(openwire.Queue(name), nil))
		root.subscribe(openwire.ConsumerInfo{Destination: openwire.Queue(name)})
	}
	sue := &peer{r: r, deferred: r.NewDeferred(), id: "ID:sue", outbox: broker.NewOutbox(func() {}, func(error) {})}
	var err error
	sue.Connection, err = r.Connect(sue.deferred, broker.ConnectOptions{
		Info: &openwire.ConnectionInfo{ConnectionID: sue.id, ClientID: "sue"}, Outbox: sue.outbox, Guard: noSecrets{},
	})
	r.check(err)
	r.peers = append(r.peers, sue)
	replies := openwire.Topic("secret.replies") // which keeps root's own consumer out of sue's answers
	root.subscribe(openwire.ConsumerInfo{Destination: replies, PrefetchSize: 100})

	for _, c := range []struct {
		who          *peer
		request, key string
		want         []any
	}{
		{root, "Destination.>", "destinationName", []any{"queue://open", "queue://secret"}},
		{sue, "Destination.>", "destinationName", []any{"queue://open"}},
		{sue, "Destination.secret", "destinationName", nil},
		{sue, "Subscription", "destinationName", []any{"open"}},
		{root, "Broker", "size", []any{int64(4)}},
		{sue, "Broker.Reset", "size", []any{int64(2)}},
		{root, "Destination.>", "enqueueCount", []any{int64(0), int64(2)}},
	} {
		request := c.who.message(openwire.Queue("ActiveMQ.Statistics."+c.request), nil)
		request.ReplyTo = replies
		c.who.send(request)
		var got []any
		for _, reply := range root.deliveries() {
			body, err := reply.Message.MapBody()
			r.check(err)
			got = append(got, body[c.key])
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s asks for %s: %s is %v, want %v", c.who.id, c.request, c.key, got, c.want)
		}
	}
}

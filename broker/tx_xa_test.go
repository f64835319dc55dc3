package broker_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestBranchOutlivesAConnectionThatJoinedAndEnded(t *testing.T) {
	for _, ends := range []bool{true, false} {
		crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
			starter, joiner, tx := r.client("ann"), r.client("bob"), crashXID(1)
			starter.must(starter.Begin(tx))
			joiner.must(joiner.Begin(tx))
			joiner.put(workQueue, tx, 1)
			if ends {
				r.check(joiner.await(func(done broker.Reply) { joiner.End(tx, done) }))
			}
			joiner.drop() // without the end, more of its sends may have been on their way
			if err := starter.commit(tx, true); (err == nil) != ends {
				t.Fatalf("the joiner ended its work: %t; the commit returned %v", ends, err)
			}
			if ends {
				starter.want(starter.consume(workQueue), 1)
			}
		})
	}
}

func TestBranchThatLostWorkCannotBeBegunAfresh(t *testing.T) {
	for name, pending := range map[string]func(r *crashRig, starter *crashClient){
		"another connection's send": func(r *crashRig, _ *crashClient) {
			joiner := r.client("bob")
			joiner.must(joiner.Begin(crashXID(1)))
			joiner.put(workQueue, crashXID(1), 2)
		},
		"an acknowledgement": func(_ *crashRig, c *crashClient) {
			consumer := c.consume(workQueue)
			c.ack(consumer, openwire.AckStandard, c.want(consumer, 1)[0], crashXID(1))
		},
	} {
		for _, away := range []time.Duration{5 * time.Minute, time.Hour} {
			crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
				c, tx := r.clientWith(openwire.ConnectionInfo{ClientID: "ann", FaultTolerant: true}), crashXID(1)
				c.put(workQueue, nil, 1)
				c.must(c.Begin(tx))
				pending(r, c)
				c.drop()
				c = r.clientWith(openwire.ConnectionInfo{ClientID: "ann", FaultTolerant: true, FailoverReconnect: true})
				if got := c.received(c.consume(workQueue)); len(got) != 1 {
					t.Errorf("%s: the queue gave %d messages, want the one from before the branch", name, len(got))
				}

				time.Sleep(away)
				c.must(c.Begin(tx))
				if err, remembered := c.commit(tx, true), away < time.Hour; errors.Is(err, broker.ErrRolledBack) != remembered {
					t.Errorf("%s, after %v: the commit returned %v; want a rollback: %t", name, away, err, remembered)
				}
			})
		}
	}
}

// The .NET client makes the GUID of its resource manager from these numbers.
func TestGeneratedIDEndsInNumbersThatFitAGUID(t *testing.T) {
	id := newRig(t, policy.Set{}, nil).ID()
	var (
		port            int32
		millis          int64
		instance, count int16
	)
	if _, err := fmt.Sscanf(string(id)+"\n", "ID:amqd-%d-%d-%d:%d\n", &port, &millis, &instance, &count); err != nil || port < 0 {
		t.Errorf("the id %q is not of the form ID:host-port-millis-n:n: %v", id, err)
	}
}

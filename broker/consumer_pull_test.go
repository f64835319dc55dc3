package broker_test

import (
	"testing"
	"time"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestPullWaitsForRoomInTheOutbox(t *testing.T) {
	for _, timeoutMillis := range []int64{-1, 10} {
		crashTest(t, policy.Set{}, func(t *testing.T, r *crashRig) {
			c, bulk := r.client("ann"), openwire.Queue("bulk")
			c.put(workQueue, nil, 1)
			large := c.numbered(bulk, 2, nil)
			large.Content = make([]byte, 1<<20)
			c.send(large)
			c.consume(bulk)
			matching := c.subscribe(openwire.ConsumerInfo{Destination: workQueue})
			choosy := c.subscribe(openwire.ConsumerInfo{Destination: workQueue, Selector: "n = 7"})
			time.Sleep(time.Second)
			c.must(c.Pull(&openwire.MessagePull{ConsumerID: choosy, Timeout: timeoutMillis}))
			c.must(c.Pull(&openwire.MessagePull{ConsumerID: matching, Timeout: timeoutMillis}))
			time.Sleep(time.Second)

			if got := c.received(matching); len(got) != 1 || got[0] == nil {
				t.Errorf("timeout %d: the pull was answered with %v, want the message", timeoutMillis, got)
			}
			if got := c.received(choosy); len(got) != 1 || got[0] != nil {
				t.Errorf("timeout %d: the pull without a match was answered with %v, want an empty delivery", timeoutMillis, got)
			}
		})
	}
}

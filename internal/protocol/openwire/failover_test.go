package openwire_test

import (
	"testing"
	"testing/synctest"

	"github.com/amqd/amqd/openwire"
)

// The client numbers its begin 1, its send 2, a command that it does not replay 3, and its commit 4.
func TestCommitAfterAFailoverNeedsEveryCommandAccountedFor(t *testing.T) {
	for name, c := range map[string]struct{ thirdArrived, breaksInTheReplay bool }{
		"all arrived":                    {thirdArrived: true},
		"a second socket broke at once":  {thirdArrived: true, breaksInTheReplay: true},
		"one that may be an ack is lost": {},
	} {
		t.Run(name, func(t *testing.T) {
			staged(t, "memory: true", func(t *testing.T, s *stage) {
				tx := openwire.LocalTransactionID{ConnectionID: "ann", Value: 1}
				login := func(again bool) *wire {
					w := s.wire(openwire.DefaultFormat(), openwire.Provider{})
					w.succeed(&openwire.ConnectionInfo{ConnectionID: "ann", ClientID: "ann", FaultTolerant: true, FailoverReconnect: again})
					return w
				}
				begin := func(w *wire) {
					w.succeed(consumer("ann", openwire.Queue("in"), 1))
					w.succeed(&openwire.TransactionInfo{Header: openwire.Header{CommandID: 1}, TransactionID: tx})
					m := message("ann", 1, openwire.Queue("out"))
					m.CommandID, m.TransactionID = 2, tx
					w.succeed(m)
				}
				cut := func(w *wire) {
					check(t, w.conn.Close())
					synctest.Wait()
				}
				w := login(false)
				begin(w)
				if c.thirdArrived {
					w.succeed(&openwire.FlushCommand{Header: openwire.Header{CommandID: 3}})
				}
				cut(w)
				if c.breaksInTheReplay {
					cut(login(true))
				}
				w = login(true)
				begin(w)
				commit := &openwire.TransactionInfo{Header: openwire.Header{CommandID: 4}, TransactionID: tx, Type: openwire.TxCommitOnePhase}
				if c.thirdArrived {
					w.succeed(commit)
				} else {
					w.refused(commit, "lost in a failover")
				}
			})
		})
	}
}

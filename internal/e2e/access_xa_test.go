package e2e

import (
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestPreparedBranchIsItsOwnersAcrossARestart(t *testing.T) {
	settings := guardedSettings(t, accessSettings)
	settings.Memory, settings.Data = false, t.TempDir()
	g, queue := startGuarded(t, settings), openwire.Queue("open.q")
	xid := func(name string) openwire.XATransactionID {
		return openwire.XATransactionID{FormatID: 1, GlobalID: name, BranchQualifier: "b"}
	}
	for _, name := range []string{"for eve", "for root"} {
		tx, err := g.as("eve", "").BeginXA(g.ctx, xid(name))
		g.ok(err)
		// An open branch may be joined under another login.
		sue := g.as("sue", "")
		joined, err := sue.BeginXA(g.ctx, xid(name))
		g.ok(err)
		g.ok(joined.Send(g.ctx, queue, client.NewText(name)))
		g.ok(sue.Flush(g.ctx))
		_, err = tx.Prepare(g.ctx)
		g.ok(err)
	}
	step := func(user, name string, kind openwire.TransactionType) error {
		c := g.as(user, "")
		_, err := c.Request(g.ctx, &openwire.TransactionInfo{ConnectionID: c.ID(), TransactionID: xid(name), Type: kind})
		return err
	}
	for range 2 {
		for user, want := range map[string]int{"eve": 2, "root": 2, "sue": 0} {
			listed, err := g.as(user, "").Recover(g.ctx)
			if g.ok(err); len(listed) != want {
				t.Errorf("%s is shown %d branches, want %d", user, len(listed), want)
			}
		}
		for _, kind := range []openwire.TransactionType{openwire.TxCommitTwoPhase, openwire.TxCommitOnePhase, openwire.TxRollback, openwire.TxForget} {
			g.throws("SecurityException", step("sue", "for eve", kind))
		}
		g.ok(g.server.Close())
		g = startGuarded(t, settings)
	}
	g.ok(step("eve", "for eve", openwire.TxCommitTwoPhase))
	g.ok(step("root", "for root", openwire.TxCommitTwoPhase))
	if n := g.depth(g.as("root", ""), queue.Name); n != 2 {
		t.Errorf("got %d messages, want both", n)
	}
}

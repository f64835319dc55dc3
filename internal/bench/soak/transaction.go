package soak

import (
	"context"
	"crypto/rand"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// produceTransacted is a sender that rolls back one batch in five.
func (t *traffic) produceTransacted(ctx context.Context, c *openWireConn, f *flow) error {
	batches := 0
	return atEachTick(ctx, func(ctx context.Context) error {
		batches++
		payloads := f.nextBatch()
		rollsBack := batches%5 == 0
		if rollsBack {
			f.accounts[0].withdraw(payloads)
		}
		tx, err := c.Begin(ctx)
		if err != nil {
			return err
		}
		for _, l := range payloads {
			if err := tx.Send(ctx, f.destination(), f.message(l)); err != nil {
				return err
			}
		}
		if rollsBack {
			t.countEvent(rollbacks)
			return tx.Rollback(ctx)
		}
		if err := tx.Commit(ctx); err != nil {
			return err
		}
		f.confirm(payloads)
		return nil
	})
}

// relay moves a flow's messages on in XA transactions. If a restart kept only the sends of one, the
// ledger would see two unflagged copies. If it kept only the acks, it would see none.
func (t *traffic) relay(ctx context.Context, c *openWireConn, f *flow) error {
	prepared, err := c.Recover(ctx)
	if err != nil {
		return err
	}
	for _, tx := range prepared {
		if err := tx.Commit(ctx); err != nil {
			return err
		}
		t.countEvent("XA branches recovered")
	}
	if err := c.subscribe(ctx, f.destination(), ""); err != nil {
		return err
	}
	return forRandomTime(ctx, func(limited context.Context) error {
		tx, err := c.BeginXA(ctx, openwire.XATransactionID{FormatID: 1, GlobalID: rand.Text(), BranchQualifier: "relay"})
		if err != nil {
			return err
		}
		for range batchSize { // batches are committed whole
			if err := forward(ctx, limited, c, tx, openwire.Queue(f.arrivesAt)); err != nil {
				return err
			}
		}
		if _, err := tx.Prepare(ctx); err != nil {
			return err
		}
		// In doubt for a while, so that restarts find a prepared branch.
		sleep(limited, tick/2)
		if limited.Err() != nil {
			return nil
		}
		return tx.Commit(ctx)
	})
}

func forward(ctx, limited context.Context, c *openWireConn, tx *client.Tx, to openwire.Destination) error {
	d, err := c.consumer.Receive(limited)
	if err != nil {
		return err
	}
	body, err := d.Text()
	if err != nil {
		return err
	}
	if err := tx.Send(ctx, to, client.NewText(body)); err != nil {
		return err
	}
	return tx.Ack(d)
}

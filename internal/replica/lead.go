package replica

import (
	"context"
	"time"
)

// Lead waits until this node leads the group and its store holds every
// confirmed commit. It fails when ctx ends or the node stops. Close each term
// before asking for the next.
func (n *Node) Lead(ctx context.Context) (*Term, error) {
	for {
		var retry <-chan time.Time
		if c := n.core.Load(); c != nil && c.leading() != 0 && ctx.Err() == nil {
			t, err := n.begin(ctx, c)
			if err == nil {
				return t, nil
			}
			n.log.WithError(err).Debug("A term could not begin")
			retry = time.After(redialInterval)
		}
		select {
		case <-n.elected:
		case <-retry:
		case <-n.Done():
			return nil, n.Err()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (n *Node) begin(ctx context.Context, c *core) (*Term, error) {
	// The term is on record before its first entry, so that a hand-over cannot
	// fall between that and the next. Raft refuses entries during one.
	n.mu.Lock()
	number := c.leading()
	if n.transferring || number == 0 {
		n.mu.Unlock()
		return nil, ErrDeposed
	}
	t := newTerm(c, number)
	n.term = t
	n.mu.Unlock()

	if err := t.prepare(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// prepare brings the store to where a restart would.
func (t *Term) prepare(ctx context.Context) error {
	c := t.core
	if err := t.await(c.replicate(t.number, nil)); err != nil { // applies all that earlier leaders logged
		return err
	}
	c.fsm.activeTerm.Store(t)
	if c.leading() != t.number {
		return ErrDeposed
	}
	abandoned, err := t.store.Abandoned()
	if err != nil {
		return err
	}
	return t.commit(ctx, abandoned)
}

// followLeadership ends a term as soon as its leadership has.
func (n *Node) followLeadership(c *core) {
	for {
		leads := true
		select {
		case leads = <-c.raft.LeaderCh():
		case <-n.Done():
		}
		err := n.Err()
		n.mu.Lock()
		t := n.term
		transferring := n.transferring
		n.mu.Unlock()
		if !leads && !transferring && err == nil {
			n.log.Warnf("Node %q has lost its majority; if no node or link has failed, raise replication.election_timeout", n.opts.ID)
		}
		switch {
		case t == nil:
		case err != nil:
			_ = t.fail(err)
		case c.leading() != t.number:
			_ = t.fail(ErrDeposed)
		}
		if err != nil {
			return
		}
		signal(n.elected)
	}
}

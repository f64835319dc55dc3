package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
)

// browsedDepth is that of a queue that is filled first and consumed last. In between it is browsed, and its
// old messages lie among the files of all that flows past.
const browsedDepth = 5000

func newBrowsedFlow() *flow {
	return &flow{name: "stock", batch: 100, receivers: []protocol{overOpenWire}}
}

func (t *traffic) fillBrowsed(ctx context.Context, c *openWireConn) error {
	for range browsedDepth / t.browsed.batch {
		payloads := t.browsed.nextBatch()
		if err := c.send(ctx, t.browsed, payloads); err != nil {
			return err
		}
		t.browsed.confirm(payloads)
	}
	return nil
}

type browser interface {
	browse(ctx context.Context, queue, selector string) (bodies []string, err error)
}

// lookUp browses that queue for one message, which must be there once.
func (t *traffic) lookUp(ctx context.Context, b browser) error {
	want := payload{flow: t.browsed.name, number: rand.N(browsedDepth)}
	selector := fmt.Sprintf("number = %d", want.number)
	if rand.N(100) == 0 { // no index serves this one
		selector = fmt.Sprintf("number + 1 = %d", want.number+1)
	}
	bodies, err := b.browse(ctx, t.browsed.name, selector)
	if err != nil {
		return err
	}
	if !slices.Equal(bodies, []string{want.body()}) {
		return fmt.Errorf("a browse for %s found %.40q", selector, bodies)
	}
	t.countEvent(browses)
	return nil
}

// keepBrowsing browses over OpenWire and HTTP.
func (t *traffic) keepBrowsing(ctx context.Context, c *openWireConn) error {
	return atEachTick(ctx, func(ctx context.Context) error {
		return errors.Join(t.lookUp(ctx, c), t.lookUp(ctx, t.api))
	})
}

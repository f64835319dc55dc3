package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
)

// The stock is a queue that is filled first and consumed last. In between it is browsed, and its
// old messages lie among the files of all that flows past.
const stockSize = 5000

func newStock() *flow {
	return &flow{name: "stock", batch: 100, receivers: []protocol{overOpenWire}}
}

func (t *traffic) fillStock(ctx context.Context, c *wireConn) error {
	for range stockSize / t.stock.batch {
		letters := t.stock.write()
		if err := c.send(ctx, t.stock, letters); err != nil {
			return err
		}
		t.stock.confirm(letters)
	}
	return nil
}

type browser interface {
	browse(ctx context.Context, queue, selector string) (bodies []string, err error)
}

// lookUp browses the stock for one message, which must be there once.
func (t *traffic) lookUp(ctx context.Context, b browser) error {
	want := letter{flow: t.stock.name, number: rand.N(stockSize)}
	selector := fmt.Sprintf("number = %d", want.number)
	if rand.N(100) == 0 { // no index serves this one
		selector = fmt.Sprintf("number + 1 = %d", want.number+1)
	}
	bodies, err := b.browse(ctx, t.stock.name, selector)
	if err != nil {
		return err
	}
	if !slices.Equal(bodies, []string{want.body()}) {
		return fmt.Errorf("a browse for %s found %.40q", selector, bodies)
	}
	t.note(browses)
	return nil
}

// browseStock browses over OpenWire and HTTP.
func (t *traffic) browseStock(ctx context.Context, c *wireConn) error {
	return atEachBeat(ctx, func(ctx context.Context) error {
		return errors.Join(t.lookUp(ctx, c), t.lookUp(ctx, t.api))
	})
}

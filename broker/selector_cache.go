package broker

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// A queue whose selectors outgrow these bounds wants every message instead, which loses none.
const (
	maxCachedSelectors     = 256
	maxCachedSelectorBytes = 64 << 10
)

// cachedSelectors are those of the consumers that a queue has had. A nil one is a consumer's that had none.
type cachedSelectors []*selector.Selector

func (c cachedSelectors) with(sel *selector.Selector, single bool) cachedSelectors {
	isSame := func(other *selector.Selector) bool { return other.String() == sel.String() }
	c = slices.Clone(c)
	if single && sel != nil {
		c = slices.DeleteFunc(c, func(other *selector.Selector) bool { return other != nil && !isSame(other) })
	}
	if !slices.ContainsFunc(c, isSame) {
		c = append(c, sel)
	}
	if len(c) > maxCachedSelectors || len(c.encode()) > maxCachedSelectorBytes {
		return cachedSelectors{nil}
	}
	return c
}

// encode returns what the queue's record holds.
func (c cachedSelectors) encode() string {
	texts := make([]string, len(c))
	for i, sel := range c {
		texts[i] = sel.String()
	}
	encoded, _ := json.Marshal(texts) // strings cannot fail
	return string(encoded)
}

func decodeSelectors(encoded string) (c cachedSelectors, err error) {
	var texts []string
	if err := json.Unmarshal([]byte(encoded), &texts); err != nil {
		return nil, err
	}
	for _, text := range texts {
		sel, err := parseSelector(text)
		if err != nil {
			return nil, err
		}
		c = append(c, sel)
	}
	return c, nil
}

func (b *Broker) recoverSelectors(d *destination, r store.Queue) (err error) {
	if b.opts.SelectorCache == nil || r.Selector == "" {
		return nil
	}
	if d.queue.selectors, err = decodeSelectors(r.Selector); err != nil {
		return fmt.Errorf("cached selectors of %s: %w", d.name, err)
	}
	return nil
}

// cacheSelector has the queue that a consumer names go on collecting for it when it has left.
func (b *Broker) cacheSelector(c *Consumer, name openwire.Destination) {
	cache, sel := b.opts.SelectorCache, c.filter.selector
	if cache == nil || cache.IgnoreWildcards && sel.HasWildcard() {
		return
	}
	b.changeSelectors(name, func(old cachedSelectors) cachedSelectors { return old.with(sel, cache.Single) })
}

// uncacheSelector keeps a passing consumer without a selector from widening a single selector for good.
func (b *Broker) uncacheSelector(c *Consumer, name openwire.Destination) {
	if cache := b.opts.SelectorCache; cache == nil || !cache.Single || c.filter.selector != nil {
		return
	}
	b.changeSelectors(name, func(old cachedSelectors) cachedSelectors {
		if len(old) < 2 {
			return old
		}
		return slices.DeleteFunc(slices.Clone(old), func(sel *selector.Selector) bool { return sel == nil })
	})
}

func (b *Broker) changeSelectors(name openwire.Destination, change func(cachedSelectors) cachedSelectors) {
	d, ok := b.destinations.Load(name)
	if !ok || !slices.ContainsFunc(b.routes.virtualTopics, func(v *virtualTopic) bool { return v.SelectorAware && v.feeds(name) }) {
		return
	}
	q := d.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	changed := change(q.selectors)
	if q.dropped || slices.Equal(changed, q.selectors) {
		return
	}
	q.selectors = changed
	if q.stored {
		var batch store.Batch
		batch.PutQueue(store.Queue{ID: q.id, Kind: store.KindQueue, Destination: q.name, Selector: changed.encode()})
		b.write(&batch, nil)
	}
}

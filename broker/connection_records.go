package broker

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// recordBytes is the memory of a record without its value, with a share of what its protocol derives from it.
const recordBytes = 256

// A Record is a small value that a protocol keeps for a client from one connection to the next,
// as MQTT does a session. It can change in the same commit as a send or an acknowledgement.
type Record struct {
	ClientID string
	Key      uint64
	// Value is shared, and never changed. In a write, nil deletes the record.
	Value []byte
}

// records holds every Record in memory, and as a message of a hidden queue.
type records struct {
	queue hiddenQueue

	// mu guards the rest. It is held until a change is with the committer, which so gets them in their order.
	mu       sync.Mutex
	byClient map[string]map[uint64]keptRecord
	bytes    int64
}

type keptRecord struct {
	value    []byte
	sequence uint64 // in the hidden queue, or zero
	size     int32  // likewise
}

// Records returns a client's records, by key.
func (b *Broker) Records(clientID string) (all []Record) {
	b.records.mu.Lock()
	defer b.records.mu.Unlock()
	for key, kept := range b.records.byClient[clientID] {
		all = append(all, Record{clientID, key, kept.value})
	}
	slices.SortFunc(all, func(x, y Record) int { return cmp.Compare(x.Key, y.Key) })
	return all
}

// ClientsWithRecords returns the ids of the clients that have any record.
func (b *Broker) ClientsWithRecords() []string {
	b.records.mu.Lock()
	defer b.records.mu.Unlock()
	return slices.Collect(maps.Keys(b.records.byClient))
}

// AdmitRecords returns why a client may not have more records now, if it may not. A write does not
// check, since the records that a delivery needs, or that replace others, must never be refused.
func (b *Broker) AdmitRecords() error {
	b.records.mu.Lock()
	used := b.records.bytes
	b.records.mu.Unlock()
	if limit := b.settings().Limits.Memory / 4; budget.Over(used, limit) {
		return fmt.Errorf("%w: stored sessions take a quarter of the memory, which is %s; end some or raise limits.memory",
			ErrLimit, humanize.IBytes(uint64(limit)))
	}
	return b.checkHiddenSpace(recordBytes)
}

// WriteRecords makes the changes together. done, if any, is called once they are on disk. Without it they are within 10 ms.
func (b *Broker) WriteRecords(work *Deferred, changes []Record, done Reply) {
	ch := change{b: b}
	ch.batch.Lazy = done == nil
	ch.commitWith(work, changes, done)
}

// commitWith is commit for a change that also writes records.
func (ch *change) commitWith(work *Deferred, changes []Record, done Reply) {
	if len(changes) > 0 {
		r := &ch.b.records
		r.mu.Lock()
		for _, record := range changes {
			ch.b.writeRecordLocked(&ch.batch, record)
		}
		if ch.batch.Empty() {
			r.mu.Unlock() // the commit will finish at once, and lock queues
		} else {
			defer r.mu.Unlock()
		}
	}
	ch.commit(work, done)
}

func (b *Broker) writeRecordLocked(batch *store.Batch, record Record) {
	kept := keptRecord{value: record.Value}
	if record.Value != nil && b.storage.Store != nil {
		content := make([]byte, 0, 2*binary.MaxVarintLen64+len(record.ClientID)+len(record.Value))
		content = binary.AppendUvarint(binary.AppendUvarint(content, record.Key), uint64(len(record.ClientID)))
		content = append(append(content, record.ClientID...), record.Value...)
		ref := b.records.queue.add(b, hiddenRecords, batch, &openwire.Message{Kind: openwire.BytesMessage, Content: content})
		kept.sequence, kept.size = ref.Sequence, ref.Size
	}
	if old := b.replaceRecordLocked(record.ClientID, record.Key, kept); old.Queue != 0 {
		batch.Remove(old)
	}
}

// replaceRecordLocked changes memory, and returns where the store has the record that was replaced, if it has one.
func (b *Broker) replaceRecordLocked(clientID string, key uint64, kept keptRecord) (old store.Ref) {
	r := &b.records
	own := r.byClient[clientID]
	if replaced, ok := own[key]; ok {
		size := int64(recordBytes + len(clientID) + len(replaced.value))
		r.bytes -= size
		b.budget.Memory.Release(size)
		if replaced.sequence != 0 {
			old = store.Ref{Queue: r.queue.id, Sequence: replaced.sequence, Size: replaced.size}
		}
	}
	if kept.value == nil {
		delete(own, key)
		if len(own) == 0 {
			delete(r.byClient, clientID)
		}
		return old
	}
	if r.byClient == nil {
		r.byClient = map[string]map[uint64]keptRecord{}
	}
	if own == nil {
		own = map[uint64]keptRecord{}
		r.byClient[clientID] = own
	}
	own[key] = kept
	size := int64(recordBytes + len(clientID) + len(kept.value))
	r.bytes += size
	b.budget.Memory.Hold(size)
	return old
}

// restoreRecord takes a record from the store. After amqd accept-loss one may be there twice, and the later holds.
func (b *Broker) restoreRecord(it store.Item) {
	content := it.Message.Content
	key, n := binary.Uvarint(content)
	content = content[max(n, 0):]
	length, m := binary.Uvarint(content)
	if n <= 0 || m <= 0 || length > uint64(len(content)-m) {
		b.removeHidden(it.Ref)
		return
	}
	clientID, value := content[m:][:length], content[m:][length:]
	b.records.mu.Lock()
	defer b.records.mu.Unlock()
	b.removeHidden(b.replaceRecordLocked(string(clientID), key, keptRecord{append([]byte{}, value...), it.Ref.Sequence, it.Ref.Size}))
}

// DeleteRecords deletes all of a client's records.
func (b *Broker) DeleteRecords(work *Deferred, clientID string) {
	all := b.Records(clientID)
	for i := range all {
		all[i].Value = nil
	}
	b.WriteRecords(work, all, nil)
}

// AcceptWith consumes a delivery and writes records, in one commit as for WriteRecords. It writes them
// even if the delivery is no longer outstanding, as after its subscription has ended.
func (c *Consumer) AcceptWith(work *Deferred, tag uint64, changes []Record, done Reply) error {
	return c.conn.doIn(work, func(work *Deferred) error {
		c.mu.Lock()
		entries := c.outstanding.settledBy(nil, Settlement{Tag: tag})
		c.releaseLocked(entries)
		c.mu.Unlock()
		c.conn.outbox.keepCounting(entries)
		ch := change{b: c.conn.b}
		ch.batch.Lazy = done == nil
		ch.consume(entries)
		ch.commitWith(work, changes, done)
		c.resume(work)
		return nil
	})
}

// PlainSubscriptions returns the topics of the client id's durable subscriptions, by name. It leaves out those with a selector or noLocal.
func (c *Connection) PlainSubscriptions() map[string]openwire.Destination {
	c.b.mu.Lock()
	defer c.b.mu.Unlock()
	topics := map[string]openwire.Destination{}
	for q := range c.b.durablesOf[c.info.ClientID] {
		if d := q.sub.durable; d.selector == "" && !d.noLocal {
			topics[d.name] = q.name
		}
	}
	return topics
}

// EndSubscription deletes a durable subscription that a session has, unless it is in use. The caller has checked who may.
func (b *Broker) EndSubscription(work *Deferred, clientID, name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if q := b.durables[durableKey{clientID, name}]; q != nil && !q.sub.durable.active {
		b.auditUnsubscribe(nil, q)
		b.unsubscribeLocked(work, q)
	}
}

// EndQueue is EndSubscription for a session that subscribes through a virtual topic's queue.
func (b *Broker) EndQueue(work *Deferred, name openwire.Destination) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if d, ok := b.destinations.Load(b.normalizeName(name)); ok && b.consumerCount(d) == 0 && d.queue.pins.Load() == 0 {
		b.auditDeletion(nil, d)
		b.deleteLocked(work, d, nil, nil)
	}
}

// AllowOthersSession returns nil if the user may resume or discard a session that another user has begun under this client id.
func (c *Connection) AllowOthersSession() error {
	if err := c.check(policy.Admin, openwire.Topic(">")); err != nil {
		return c.deny("take over", "session://"+c.info.ClientID, fmt.Errorf("the client id has another user's session, and %w", err))
	}
	return nil
}

// AllowSend returns nil if the user may send to name now.
func (c *Connection) AllowSend(name openwire.Destination) error {
	_, err := c.writable(c.b.normalizeName(name))
	return err
}

// StoreIsFull reports whether a persistent send would have to wait for space, or be refused, whatever its destination.
func (b *Broker) StoreIsFull() bool {
	return b.storage.Store != nil && (b.storage.Store.Full() != nil || b.budget.Store.AtLimit())
}

// AbandonedAfter returns how long a durable subscription may be offline, or zero if for ever.
func (b *Broker) AbandonedAfter() time.Duration { return b.settings().AbandonedSubscriptionTimeout }

// After calls f on a goroutine of its own once d has passed, unless the broker has stopped by then. Close waits for it.
func (b *Broker) After(d time.Duration, f func(*Deferred)) *time.Timer { return b.after(d, f) }

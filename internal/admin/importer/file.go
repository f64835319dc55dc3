package importer

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/messagejson"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// A Part is some of a file's messages. It is taken entirely or not at all, and only once.
type Part struct {
	Key   string // the same for all parts of one import
	File  string // what to call the import
	First int64  // how many of the file's messages come before these
	More  bool   // further parts follow
	Lines []Line
}

// A Line is a record that Place has accepted, and its number in the file.
type Line struct {
	messagejson.Record
	Number int
}

// PartOutcome is what became of a Part's messages.
type PartOutcome struct {
	Taken    int `json:"taken"`
	Repeated int `json:"repeated"` // left out, as they were taken before
	Expired  int `json:"expired"`  // taken, but their time to live has run out
}

// Place sends r to another destination, unless that is zero, and checks that r says where it goes.
func Place(r *messagejson.Record, to openwire.Destination) error {
	m := r.Message
	if !to.IsZero() {
		m.Destination, r.Subscription = to, nil
	}
	if s := r.Subscription; s != nil {
		topic, topicErr := openwire.ParseDestination(s.Topic, openwire.KindTopic)
		_, selectorErr := selector.Parse(s.Selector)
		if err := cmp.Or(topicErr, selectorErr); err != nil {
			return fmt.Errorf("subscription: %w", err)
		}
		m.Destination = cmp.Or(m.Destination, topic)
	}
	switch d := m.Destination; {
	case d.IsZero():
		return errors.New(`it has no "destination"; add one, or name a queue for all lines`)
	case d.IsTemporary():
		return fmt.Errorf("%s is temporary, and so its connection's own", d)
	case d == receiptQueue:
		return fmt.Errorf("%s is one of the broker's own names", d)
	case r.Job != nil:
	case d.IsComposite():
		return fmt.Errorf("%s is a list; name one destination", d)
	case r.Subscription != nil && !d.IsTopic():
		return fmt.Errorf(`%s is no topic; to put the message in that queue, take its "subscription" out`, d)
	case r.Subscription == nil && d.IsTopic():
		return fmt.Errorf(`%s holds no messages; name a queue, or add a "subscription"`, d)
	}
	return nil
}

// A Digest stands for a sequence of messages, however their lines are spaced and their fields ordered.
// The zero value stands for none. Receipts store it, so its definition may not change.
type Digest [sha256.Size]byte

// Add extends d by one message.
func (d *Digest) Add(r messagejson.Record) {
	r.Position = 0
	hash := sha256.New()
	hash.Write(d[:])
	w := bufio.NewWriterSize(hash, 512)
	_ = cmp.Or(messagejson.Write(w, r), w.Flush()) // a hash takes everything
	hash.Sum(d[:0])
}

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// ImportPart takes a part of a file. As with Import, no routing, scheduling or time stamping applies.
func (im *Importer) ImportPart(ctx context.Context, p Part) (PartOutcome, error) {
	im.mu.Lock()
	defer im.mu.Unlock()
	receipts, err := im.fileReceipts(ctx)
	if err != nil {
		return PartOutcome{}, err
	}
	before := latest(receipts)[p.Key]
	after, fresh, err := before.advance(p)
	out := PartOutcome{Taken: len(fresh), Repeated: len(p.Lines) - len(fresh)}
	if err != nil || len(fresh) == 0 && after.Finished == before.Finished {
		return out, err
	}
	batch, err := im.insertions(ctx, fresh)
	if err != nil {
		return PartOutcome{}, err
	}
	for _, in := range batch {
		if expires := in.Message.Expiration; in.DueMillis == 0 && expires > 0 && expires < time.Now().UnixMilli() {
			out.Expired++
		}
	}
	receipt, err := after.message()
	if err == nil {
		_, err = im.op.Insert(batch, receipt)
	}
	if refused, ok := errors.AsType[*broker.InsertError](err); ok {
		return PartOutcome{}, fresh[refused.Index].refuse(err)
	} else if err != nil {
		return PartOutcome{}, err
	}
	im.discardReceipts(ctx, receipts, p.Key)
	return out, nil
}

func (l Line) refuse(cause error) error { return &messagejson.LineError{Line: l.Number, Err: cause} }

// insertions creates the subscriptions that lines name.
func (im *Importer) insertions(ctx context.Context, lines []Line) ([]broker.Insertion, error) {
	batch := make([]broker.Insertion, len(lines))
	created, jobs := map[messagejson.Subscription]bool{}, map[string]Line{}
	for i, l := range lines {
		m := l.Message
		// A client that has seen the original would drop one with the same producer and number.
		im.op.Reissue(m)
		m.BrokerInTime = cmp.Or(m.BrokerInTime, time.Now().UnixMilli())
		var err error
		switch s, j := l.Subscription, l.Job; {
		case s != nil:
			batch[i] = broker.Insertion{Message: m, ClientID: s.ClientID, Subscription: s.Name}
			if !created[*s] {
				created[*s] = true
				_, err = im.unpackForSubscription(ImportedDurable(*s), nil)
			}
		case j != nil:
			batch[i] = broker.Insertion{Message: m, DueMillis: j.DueMillis, RepeatsLeft: j.RepeatsLeft, Redelivery: j.Redelivery}
			err = addJob(jobs, l)
		default:
			batch[i] = broker.Insertion{Message: m, Queue: m.Destination}
		}
		if err != nil {
			return nil, l.refuse(err)
		}
	}
	return batch, im.checkJobsAreNew(ctx, jobs)
}

// addJob files a job under its id, and gives it one if it has none.
func addJob(jobs map[string]Line, l Line) error {
	m := l.Message
	id, _ := m.Lookup(broker.JobIDProperty)
	if other, taken := jobs[id.Text()]; taken {
		return invalid("line %d has the same %s", other.Number, broker.JobIDProperty)
	}
	if id.Kind() == openwire.StringValue && id.Text() != "" {
		jobs[id.Text()] = l
		return nil
	}
	properties, err := m.Properties()
	if err != nil {
		return err
	}
	properties[broker.JobIDProperty] = openwire.MessageID{ProducerID: m.MessageID.ProducerID, ProducerSequenceID: m.MessageID.BrokerSequenceID}.String()
	return m.SetProperties(properties)
}

// checkJobsAreNew keeps a job from firing twice, as it would beside the one that it was exported from.
func (im *Importer) checkJobsAreNew(ctx context.Context, jobs map[string]Line) error {
	if len(jobs) == 0 {
		return nil
	}
	var found error
	err := im.op.Export(ctx, broker.BacklogName{}, browser.Search{Selection: selectJobs(jobs)}, func(job broker.Exported) bool {
		id, _ := job.Message.Lookup(broker.JobIDProperty)
		if l, same := jobs[id.Text()]; same {
			found = l.refuse(broker.Refusef(broker.ErrInUse,
				"the broker already has job %s; delete that, or take the property %s out to have both", id.Text(), broker.JobIDProperty))
		}
		return found == nil
	})
	return cmp.Or(found, err)
}

// selectJobs lets the scheduler's index find them. It selects every job if the ids are too many for a selector.
func selectJobs(jobs map[string]Line) browser.Selection {
	ids := slices.Collect(maps.Keys(jobs))
	for i, id := range ids {
		ids[i] = strings.ReplaceAll(id, "'", "''")
	}
	chosen, _ := selector.Parse(fmt.Sprintf("%s IN ('%s')", broker.JobIDProperty, strings.Join(ids, "','")))
	return browser.Selection{Selector: chosen}
}

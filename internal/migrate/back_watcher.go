package migrate

import (
	"context"
	"time"

	"github.com/amqd/amqd/openwire"
)

// A watcher is sent all of one of Classic's backlogs. It keeps no message, but only the means to acknowledge some.
type watcher struct {
	conn    *conn
	id      openwire.ConsumerID
	arrived chan struct{} // signalled after each message

	// conn.mu guards these.
	chosen func(*openwire.Message) bool
	acks   []*openwire.MessageAck // for the chosen messages, oldest first
}

func watch(ctx context.Context, on *conn, b backlog, chosen func(*openwire.Message) bool) (_ *watcher, err error) {
	w := &watcher{conn: on, chosen: chosen, arrived: make(chan struct{}, 1)}
	w.id, err = on.listen(ctx, b.consumerInfo(unlimited), w.receiveLocked)
	return w, err
}

func (w *watcher) receiveLocked(d *openwire.MessageDispatch) {
	if m := d.Message; m != nil && w.chosen(m) {
		w.acks = append(w.acks, &openwire.MessageAck{
			AckType: openwire.AckIndividual, ConsumerID: d.ConsumerID, Destination: d.Destination,
			FirstMessageID: m.MessageID, LastMessageID: m.MessageID, MessageCount: 1,
		})
	}
	select {
	case w.arrived <- struct{}{}:
	default:
	}
}

// choose applies to the messages that come from now on, and forgets the others.
func (w *watcher) choose(chosen func(*openwire.Message) bool) {
	w.conn.mu.Lock()
	defer w.conn.mu.Unlock()
	w.chosen, w.acks = chosen, nil
}

// await waits for as long as messages keep coming. It calls complete with conn.mu held.
func (w *watcher) await(complete func() bool) error {
	for silent := false; ; {
		w.conn.mu.Lock()
		done := complete()
		w.conn.mu.Unlock()
		if done {
			return nil
		} else if silent {
			return errNoDispatch
		}
		select {
		case <-w.arrived:
		case <-w.conn.Done():
			return w.conn.Err()
		case <-time.After(answerTimeout):
			silent = true
		}
	}
}

func (w *watcher) take() (acks []*openwire.MessageAck) {
	w.conn.mu.Lock()
	defer w.conn.mu.Unlock()
	acks, w.acks = w.acks, nil
	return acks
}

func (w *watcher) acknowledge(ctx context.Context, acks []*openwire.MessageAck, tx openwire.TransactionID) error {
	for _, ack := range acks {
		ack.TransactionID = tx
		if err := w.conn.Post(ctx, ack); err != nil {
			return err
		}
	}
	return w.conn.Flush(ctx)
}

// close ignores errors: Classic takes everything back from a broken connection too.
func (w *watcher) close() {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	_ = w.conn.closeConsumer(ctx, w.id)
}

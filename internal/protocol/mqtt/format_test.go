package mqtt_test

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// The records are spelled out as docs/storage-format.md has them. Every later release must read these very bytes.
func TestSessionOfFormat2IsResumed(t *testing.T) {
	run(t, "", "", func(r *rig) {
		r.stop()
		var batch store.Batch
		batch.PutQueue(store.Queue{ID: 1, SubscriptionName: "records"})
		batch.PutQueue(store.Queue{ID: 2, SubscriptionName: "retained"})
		batch.PutQueue(store.Queue{ID: 3, Kind: 2, Destination: openwire.Topic("a.>"), ClientID: "c", SubscriptionName: "EXACTLY_ONCE:a/#"})
		for i, record := range []struct {
			kind, number uint64
			value        string
		}{
			{0, 0, `{"user":"","expiry":4294967295,"leftAt":1}`},
			{1, 1, `{"filter":"a/#","kind":1,"pattern":"a.>","name":"EXACTLY_ONCE:a/#","options":2,"id":7}`},
			{2, 300, ""},
			{3, 400, "\x02\x01\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x13"},
			{3, 401, "\x01\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x14"},
		} {
			content := append(binary.AppendUvarint(nil, record.kind<<32|record.number), "\x01c"+record.value...)
			batch.Add(&openwire.Message{Kind: openwire.BytesMessage, Content: content}, store.Ref{Queue: 1, Sequence: uint64(10 + i)})
		}
		m := openwire.Message{Kind: openwire.BytesMessage, Content: []byte("m"), Destination: openwire.Topic("a.b"), Persistent: true}
		m.MessageID.BrokerSequenceID = 0x14
		m.MarshalledProperties = []byte("\x00\x00\x00\x00" + "M\x07\x26\x00\x01k\x00\x01v" + "\x00amqd")
		batch.Add(&m, store.Ref{Queue: 3, Sequence: 30})
		m.Destination = openwire.Topic("kept")
		check(r.t, m.SetProperties(map[string]any{"ActiveMQ.Retained": true, "ActiveMQ.MQTT.QoS": int32(0)}))
		batch.Add(&m, store.Ref{Queue: 2, Sequence: 31})
		data, err := store.Open(store.Options{Dir: "data", FS: r.disk, MemTableBytes: 1 << 20})
		check(r.t, err)
		committed := make(chan error, 1)
		data.Commit(&batch, func(err error) { committed <- err })
		check(r.t, errors.Join(<-committed, data.Close()))
		r.start()

		c := r.connect("c", stored).wantPresent(true)
		c.wantID(c.want(packet.Pubrel, packet.Success), 400)
		again := c.receive("a/b m 1 dup")
		c.wantID(again, 401)
		if p := again.Properties; p.SubscriptionID != 7 || len(p.User) != 1 || p.User[0] != (packet.UserProperty{Name: "k", Value: "v"}) {
			r.t.Errorf("its properties are %+v", p)
		}
		c.answer(packet.Pubrel, 300)
		c.want(packet.Pubcomp, packet.Success)
		c.subscribe("kept", 1).receive("kept m 0 retained")
	})
}

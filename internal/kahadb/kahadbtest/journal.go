// Package kahadbtest writes KahaDB journals, for the cases that a real Classic cannot be brought to at will.
// It writes no index.
package kahadbtest

import (
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/amqd/amqd/openwire"
)

// A Record is an entry of a journal, from its kind on.
type Record []byte

// A Tx is an encoded transaction id. Nil is no transaction.
type Tx []byte

// encode makes a protocol buffer whose fields are numbered from 1. It leaves out nil ones.
func encode(values ...any) (data []byte) {
	for i, value := range values {
		tag := protowire.Number(i + 1)
		switch v := value.(type) {
		case int:
			data = protowire.AppendVarint(protowire.AppendTag(data, tag, protowire.VarintType), uint64(v))
		case string:
			data = protowire.AppendString(protowire.AppendTag(data, tag, protowire.BytesType), v)
		case []byte:
			if v != nil {
				data = protowire.AppendBytes(protowire.AppendTag(data, tag, protowire.BytesType), v)
			}
		}
	}
	return data
}

func record(kind byte, values ...any) Record {
	return protowire.AppendBytes([]byte{kind}, encode(values...))
}

func destination(d openwire.Destination) []byte {
	if d.IsTopic() {
		return encode(1, d.Name)
	}
	return encode(0, d.Name)
}

// Local names a local transaction.
func Local(name string) Tx { return encode(encode(name)) }

// XA names a branch.
func XA(format int, name string) Tx { return encode(nil, encode(format, "branch", name)) }

// Marshal encodes a message or a SubscriptionInfo as KahaDB stores it.
func Marshal(version int, v openwire.DataStructure) []byte {
	data, err := openwire.NewEncoder(openwire.Format{Version: version}).Append(nil, v)
	if err != nil {
		panic(err)
	}
	return data
}

// Message returns a persistent message whose body is its name, and whose id follows from that.
func Message(to openwire.Destination, name string, properties map[string]any) *openwire.Message {
	m := &openwire.Message{Destination: to, Persistent: true, Priority: 4, ProducerID: openwire.ProducerID{ConnectionID: openwire.ConnectionID(name)}}
	m.MessageID = openwire.MessageID{ProducerID: m.ProducerID, ProducerSequenceID: int64(crc32.ChecksumIEEE([]byte(name)))}
	m.SetText(name)
	if err := m.SetProperties(properties); err != nil {
		panic(err)
	}
	return m
}

// Add stores a payload under an id.
func Add(tx Tx, to openwire.Destination, id string, payload []byte) Record {
	return record(1, []byte(tx), destination(to), id, payload, 4, 0)
}

// Send stores a Message under its name.
func Send(tx Tx, to openwire.Destination, name string, properties map[string]any) Record {
	return Add(tx, to, name, Marshal(12, Message(to, name, properties)))
}

// Update stores a Message again, with a redelivery count.
func Update(to openwire.Destination, name string, redeliveries int32) Record {
	m := Message(to, name, nil)
	m.RedeliveryCounter = redeliveries
	return record(10, encode(nil, destination(to), name, Marshal(12, m)))
}

// Ack acknowledges a message, for a topic's in the name of a client's subscription.
func Ack(tx Tx, from openwire.Destination, name, client string) Record {
	if client == "" {
		return record(2, []byte(tx), destination(from), name)
	}
	return record(2, []byte(tx), destination(from), name, nil, client+":sub")
}

// Prepare prepares a branch.
func Prepare(tx Tx) Record { return record(3, []byte(tx)) }

// Commit commits a transaction.
func Commit(tx Tx) Record { return record(4, []byte(tx)) }

// Rollback rolls a transaction back.
func Rollback(tx Tx) Record { return record(5, []byte(tx)) }

// RemoveDestination deletes a queue or topic.
func RemoveDestination(d openwire.Destination) Record { return record(6, destination(d)) }

// Subscribe gives a client's subscription, named "sub", its part of one topic.
func Subscribe(topic openwire.Destination, client, pattern, selector string) Record {
	info := &openwire.SubscriptionInfo{
		ClientID: client, SubscriptionName: "sub", Destination: topic, SubscribedDestination: openwire.Topic(pattern), Selector: selector,
	}
	return record(7, destination(topic), client+":sub", 0, Marshal(12, info))
}

// Unsubscribe ends that.
func Unsubscribe(topic openwire.Destination, client string) Record {
	return record(7, destination(topic), client+":sub")
}

// Start is what a broker writes as it starts.
func Start() Record { return record(0, "LOADED today") }

// CopiedFrom begins a file of acks and commits that were copied from another.
func CopiedFrom(file int) Record { return record(16, file, 1) }

// Schedule adds a job.
func Schedule(id string, m *openwire.Message, cron string, delay, repeat, due int) Record {
	return record(11, "JMS", id, 0, cron, delay, 0, repeat, Marshal(12, m), due)
}

// Reschedule says that a job has fired for the count'th time.
func Reschedule(id string, due, next, count int) Record {
	return record(12, "JMS", id, due, next, count)
}

// RemoveJob ends a job.
func RemoveJob(id string) Record { return record(13, "JMS", id, -1) }

// RemoveJobs ends the jobs that are due within two times.
func RemoveJobs(from, to int) Record { return record(14, "JMS", from, to) }

// File returns a journal file that has each record in a batch of its own.
func File(checksums bool, records ...Record) (file []byte) {
	for _, r := range records {
		batch := slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(r)+5)), []byte{1}, r)
		var sum uint64
		if checksums {
			sum = uint64(adler32.Checksum(batch))
		}
		file = append(file, "\x00\x00\x00\x1c\x02WRITE BATCH"...)
		file = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(file, uint32(len(batch))), sum)
		file = append(file, batch...)
	}
	return append(file, "-qMa4"...)
}

// Write writes the file db-ID.log, and its folder if need be.
func Write(tb testing.TB, folder string, id int, records ...Record) {
	tb.Helper()
	WriteFile(tb, filepath.Join(folder, fmt.Sprintf("db-%d.log", id)), File(true, records...))
}

// WriteFile writes any file, and its folder if need be.
func WriteFile(tb testing.TB, path string, data []byte) {
	tb.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		tb.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		tb.Fatal(err)
	}
}

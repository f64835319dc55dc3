package main

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	window     = 2000 // how far the producer may be ahead of the slowest subscriber, as in amqd loadtest
	numberSize = 8    // each body opens with its number
	patience   = 10 * time.Second
)

// A flow moves numbered messages from one producer to its subscribers, and accounts for them.
type flow struct {
	body        []byte
	subscribers []*subscriber
	advanced    chan struct{} // wakes the producer
	sent        int64         // the producer's, until it has returned

	reordered, foreign atomic.Int64
}

// A subscriber takes only the message that follows its last. So one that is lost stops it, and fails the run.
type subscriber struct {
	*flow
	arrived atomic.Int64
}

func play(j job) error {
	f := &flow{body: make([]byte, j.size), advanced: make(chan struct{}, 1)}
	rand.Read(f.body)
	for range j.consumers {
		conn, err := nats.Connect(j.broker, nats.NoReconnect())
		if err != nil {
			return err
		}
		defer conn.Close()
		s := &subscriber{flow: f}
		f.subscribers = append(f.subscribers, s)
		_, err = conn.Subscribe(j.subject, s.receive)
		if err := errors.Join(err, conn.Flush()); err != nil {
			return err
		}
	}
	conn, err := nats.Connect(j.broker, nats.NoReconnect())
	if err != nil {
		return err
	}
	defer conn.Close()

	stop, produced := make(chan struct{}), make(chan error)
	go func() { produced <- f.produce(conn, j.subject, stop) }()
	operations, elapsed := f.measure(j)
	close(stop)
	if err := <-produced; err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); f.slowest() < f.sent && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	lost := f.sent*int64(j.consumers) - f.deliveries()
	fmt.Printf(`report {"operations":%d,"rate":%f,"faults":{"lost":%d,"reordered":%d,"foreign":%d}}`+"\n",
		operations, float64(operations)/elapsed.Seconds(), lost, f.reordered.Load(), f.foreign.Load())
	return nil
}

func (f *flow) measure(j job) (operations int64, elapsed time.Duration) {
	time.Sleep(j.warmUp)
	fmt.Println("begin")
	defer fmt.Println("end")
	began, before := time.Now(), f.deliveries()
	time.Sleep(j.duration)
	return f.deliveries() - before, time.Since(began)
}

func (f *flow) produce(conn *nats.Conn, subject string, stop <-chan struct{}) error {
	body := bytes.Clone(f.body)
	for {
		for limit := f.slowest() + window; f.sent < limit; f.sent++ {
			binary.BigEndian.PutUint64(body, uint64(f.sent))
			if err := conn.Publish(subject, body); err != nil {
				return err
			}
		}
		select {
		case <-f.advanced:
		case <-stop:
			return conn.Flush()
		}
	}
}

func (s *subscriber) receive(m *nats.Msg) {
	switch {
	case len(m.Data) != len(s.body) || !bytes.Equal(m.Data[numberSize:], s.body[numberSize:]):
		s.foreign.Add(1)
	case int64(binary.BigEndian.Uint64(m.Data)) != s.arrived.Load():
		s.reordered.Add(1)
	default:
		// Waking the producer for every message would cost more than sending it.
		if arrived := s.arrived.Add(1); arrived%(window/4) == 0 {
			s.wakeProducer()
		}
	}
}

func (f *flow) wakeProducer() {
	select {
	case f.advanced <- struct{}{}:
	default:
	}
}

func (f *flow) slowest() int64 {
	least := int64(math.MaxInt64)
	for _, s := range f.subscribers {
		least = min(least, s.arrived.Load())
	}
	return least
}

func (f *flow) deliveries() (sum int64) {
	for _, s := range f.subscribers {
		sum += s.arrived.Load()
	}
	return sum
}

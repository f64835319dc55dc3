package amqp

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
	. "github.com/amqd/amqd/internal/protocol/amqp/wire/wiretest" //nolint:revive // the frames are written in it
)

const (
	withAnn    = "security: {users: [{name: ann, password: secret}], failed_logins: {delay: 1ms}}"
	amqpHeader = `"AMQP\x00\x01\x00\x00"`
	saslHeader = `"AMQP\x03\x01\x00\x00"`
)

func TestPlainLoginMayFollowAChallenge(t *testing.T) {
	inBubble(t, withAnn, "", func(r *rig) {
		p := r.dial()
		p.write([]byte(wire.SASLHeader), Frame(0, nil, wire.SASLInit, Symbol("PLAIN")))
		p.hears(saslHeader, "sasl-mechanisms *PLAIN*ANONYMOUS*", "sasl-challenge *")
		p.write(Frame(0, nil, wire.SASLResponse, []byte("\x00ann\x00secret")), []byte(wire.AMQPHeader), Frame(0, nil, wire.Open, "c"))
		p.hears("sasl-outcome 0", amqpHeader, "open test - 131072 4095 15000 *")
		p.say(wire.Close)
		p.hears("close", "hangs up")
	})
}

func TestGreetingsThatAreRefused(t *testing.T) {
	sasl := func(mechanism, response string) []byte {
		return slices.Concat([]byte(wire.SASLHeader), Frame(0, nil, wire.SASLInit, Symbol(mechanism), []byte(response)))
	}
	plain := slices.Concat([]byte(wire.AMQPHeader), Frame(0, nil, wire.Open, "c"))
	for name, test := range map[string]struct {
		listener string
		says     []byte
		hears    []string
	}{
		"AMQP 0-9-1":     {"", []byte("AMQP\x00\x00\x09\x01"), []string{saslHeader}},
		"anonymous":      {"", sasl("ANONYMOUS", ""), []string{saslHeader, "*", "sasl-outcome 1"}},
		"no certificate": {"", sasl("EXTERNAL", "ann"), []string{saslHeader, "*", "sasl-outcome 2"}},
		"no password":    {"", sasl("PLAIN", "ann"), []string{saslHeader, "*", "sasl-outcome 2"}},
		"no SASL":        {"", plain, []string{amqpHeader, "open *establishment-failed*", "close error[amqp:unauthorized-access *"}},
		"SASL required":  {"amqp: {require_sasl: true}", plain, []string{saslHeader}},
		"no open":        {"", sasl("PLAIN", "\x00ann\x00secret"), []string{saslHeader, "*", "sasl-outcome 0", amqpHeader}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, withAnn, test.listener, func(r *rig) {
				p := r.dial()
				p.write(test.says)
				time.Sleep(20 * time.Second)
				p.hears(append(test.hears, "hangs up")...)
			})
		})
	}
}

func TestBadFrameCostsOnlyItsConnection(t *testing.T) {
	var deep any
	for range wire.MaxDepth {
		deep = List{deep}
	}
	attach := Frame(0, nil, wire.Attach, "a", 0, sender, nil, nil, nil, Fields(wire.Target, "q"))
	for condition, frames := range map[string][]byte{
		"connection:framing-error *4294967295": []byte("\xff\xff\xff\xff\x02\x00\x00\x00"),
		"connection:framing-error *begins":     []byte("\x00\x00\x00\x08\x03\x00\x00\x00"),
		"connection:framing-error *4096":       Frame(maxSessions, nil, wire.Begin, nil, 0, 1, 1),
		"decode-error *longer":                 []byte("\x00\x00\x00\x0d\x02\x00\x00\x00\xb0\xff\xff\xff\xff"),
		"decode-error *nested":                 Frame(0, nil, wire.Flow, deep),
		"decode-error *field 1 of amqp:detach": Frame(0, nil, wire.Detach, "handle"),
		"illegal-state *no session":            Frame(1, nil, wire.End),
		"illegal-state *not expected":          Frame(0, nil, wire.Open, "again"),
		"session:unattached-handle *":          Frame(0, nil, wire.Transfer, 9, 0),
		"session:handle-in-use *":              slices.Concat(attach, attach),
		"invalid-field *delivery-id":           slices.Concat(attach, Frame(0, nil, wire.Transfer, 0)),
		"illegal-state *before the last frame": slices.Concat(attach, Frame(0, nil, wire.Transfer, 0, 0, nil, 0, false, true), Frame(0, nil, wire.Transfer, 0, 1)),
		"transaction:unknown-id *":             Frame(0, nil, wire.Disposition, receiver, 0, 0, true, inTransaction(99, accepted)),
	} {
		t.Run(condition, func(t *testing.T) {
			inBubble(t, "memory: true", "", func(r *rig) {
				p, bystander := r.connect(), r.connect()
				p.write(frames)
				if got := p.take(); len(got) < 2 || !matches(got[len(got)-2], "close error[amqp:"+condition+"*") {
					t.Errorf("got %q", got)
				}
				bystander.produce(0, "q")
			})
		})
	}
}

func TestLinksHaveALimit(t *testing.T) {
	inBubble(t, "memory: true", "", func(r *rig) {
		p := r.connect()
		for first := 0; first < maxLinks; first += 1024 {
			var frames [][]byte
			for handle := range 1024 {
				frames = append(frames, Frame(0, nil, wire.Attach, "a", first+handle, sender, nil, nil, nil, Fields(wire.Coordinator)))
			}
			p.write(frames...)
			p.take()
		}
		p.say(wire.Attach, "a", maxLinks, sender)
		p.hears("close error[amqp:resource-limit-exceeded *16384 links*", "hangs up")
	})
}

func TestIdleTimeOutsAreKeptBothWays(t *testing.T) {
	inBubble(t, "memory: true", "amqp: {idle_timeout: 7s}", func(r *rig) {
		p := r.dial()
		p.write([]byte(wire.AMQPHeader), Frame(0, nil, wire.Open, "c", nil, nil, nil, 6000))
		time.Sleep(7 * time.Second)
		p.hears(amqpHeader, "open test - * 3500 *", "empty", "empty", "close error[amqp:resource-limit-exceeded *silent for 7s*", "hangs up")
	})
}

// FuzzConnection gives any bytes to a session that has a link of each kind. Afterwards the broker must hold nothing for it.
func FuzzConnection(f *testing.F) {
	var p peer
	f.Add(slices.Concat(p.transferFrame(0, text("a"), false, true), partFrame(0, nil, false), flowFrame(1, 0, 5, true, true),
		Frame(0, nil, wire.Disposition, receiver, 0, 9, false, Fields(wire.Modified, true)), Frame(0, nil, wire.Detach, 1, true)))
	f.Add(slices.Concat(p.transferFrame(2, Describe(wire.AMQPValue, Fields(wire.Declare))), p.transferFrame(0, text("b"), nil, nil, nil, inTransaction(5, nil)),
		p.transferFrame(2, discharge(5, false)), Frame(0, nil, wire.End)))
	f.Add(slices.Concat(Frame(1, nil, wire.Begin, nil, 0, 0, 0), Frame(1, nil, wire.Attach, "s|1", 0, receiver, nil, nil,
		Fields(wire.Source, "t", 2, nil, nil, nil, nil, nil, Map{Symbol("s"), Describe(wire.SelectorFilter, "a=1")}, nil, nil, []string{"topic", "shared"}))))
	settings := config.WithDefaults(config.Config{Memory: true, Listeners: []config.Listener{{Protocol: config.ProtocolAMQP, Address: "127.0.0.1:1"}}})
	f.Fuzz(func(t *testing.T, frames []byte) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, settings)
			p := r.connect().produce(0, "q").consume(1, source("q"), 1).coordinate(2)
			p.write(frames[:min(len(frames), 4096)])
			check(t, p.conn.Close())
			time.Sleep(time.Minute)
			if n := len(r.broker.Connections()); n > 0 || r.queue("q").InFlight > 0 {
				t.Errorf("%d connections are left, and %d messages in flight", n, r.queue("q").InFlight)
			}
		})
	})
}

func large(size int) string { return strings.Repeat("x", size) }

func TestPartsOfMessagesHaveOneLimit(t *testing.T) {
	inBubble(t, "limits: {frame_size: 1MiB}", "", func(r *rig) {
		p := r.connect().produce(0, "a").produce(1, "b")
		part := bytes.Repeat([]byte{0}, 100<<10)
		p.write(p.transferFrame(0, nil, false, true), p.transferFrame(1, nil, false, true))
		for range 5 {
			p.write(partFrame(0, part, true), partFrame(1, part, true))
		}
		p.hears()
		p.write(partFrame(0, part, true))
		p.hears("close error[amqp:link:message-size-exceeded *1048576*", "hangs up")
	})
}

func TestLargeMessagesWaitForTheMemoryBudget(t *testing.T) {
	inBubble(t, "limits: {memory: 64MiB}", "amqp: {idle_timeout: 0s}", func(r *rig) {
		var holders []*peer
		for range 2 { // which is all that the budget has room for
			p := r.connect().produce(0, "a").produce(1, "b")
			part := make([]byte, 100<<10)
			p.write(p.transferFrame(0, part, false, true), partFrame(0, part, true))
			p.send(1, text("between the parts"))
			p.hears("disposition true 1 1 true accepted[]")
			holders = append(holders, p)
		}
		third := r.connect().produce(0, "a")
		third.sendInParts(0, text(large(1<<20)))
		third.hears()
		holders[0].say(wire.Transfer, 0, nil, nil, nil, nil, nil, nil, nil, nil, true) // aborted
		third.hears("disposition * accepted[]")
		holders[0].hears()
	})
}

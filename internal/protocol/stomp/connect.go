package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

const (
	// minHeartBeat keeps a client from asking for a flood of heart-beats.
	minHeartBeat = 100 * time.Millisecond
	// missedHeartBeats of silence end a connection. Classic's check, too, can take two.
	missedHeartBeats = 2
)

const supportedVersions = "1.2,1.1,1.0"

var errVersion = errors.New("the broker speaks only the versions " + supportedVersions)

// connect agrees on a version and heart-beats, and logs the client in.
func (c *conn) connect(f *frame.Frame) error {
	endpoint := c.front.Port().Endpoint()
	version, err := negotiate(f.Get("accept-version"))
	if err != nil {
		return err
	}
	beats, err := parseHeartBeats(f.Get("heart-beat"), endpoint.HeartBeat)
	if err != nil {
		return err
	}
	opts := frontend.LoginOptions{ClientID: strings.Clone(f.Get("client-id"))}
	if c.client, err = c.front.Login(strings.Clone(f.Get("login")), f.Get("passcode"), opts); err != nil {
		return err
	}
	info := c.client.Info()
	c.producer = openwire.ProducerID{ConnectionID: info.ConnectionID, SessionID: 1, Value: 1}
	if err := c.client.AddProducer(&openwire.ProducerInfo{ProducerID: c.producer}); err != nil {
		return err
	}
	c.reader.Version = version
	c.reader.Limit = endpoint.MaxFrameSize.Bytes()
	c.reader.BodyLimit = endpoint.MaxBodySize.Bytes()
	c.front.Send(&connectedFrame{
		version: version, beats: beats, session: info.ClientID,
		requestID: cmp.Or(f.Get("request-id"), c.replies.claim().receipt),
	})
	timeout := time.Duration(min(float64(beats.clientSends)*missedHeartBeats*endpoint.HeartBeat.Grace, 1<<62))
	c.front.StartKeepAlive(frontend.KeepAliveOptions{
		Interval: beats.clientExpects * 4 / 5, // the rest is for its way to the client
		Timeout:  timeout,
		Cause:    fmt.Errorf("%w for %v, though it promised heart-beats", frontend.ErrSilent, timeout),
	})
	return nil
}

// negotiate picks the highest version that the client accepts.
func negotiate(accepted string) (best frame.Version, err error) {
	for text := range strings.SplitSeq(cmp.Or(accepted, "1.0"), ",") {
		for v := best + 1; v <= frame.V12; v++ {
			if strings.TrimSpace(text) == v.String() {
				best = v
			}
		}
	}
	if best == frame.Unagreed {
		err = fmt.Errorf("the client accepts %.40q, but %w", accepted, errVersion)
	}
	return best, err
}

// heartBeats are the agreed intervals. Zero is none.
type heartBeats struct{ clientSends, clientExpects time.Duration }

func parseHeartBeats(header string, fallback config.HeartBeat) (heartBeats, error) {
	sends, expects := fallback.ClientSends, fallback.ClientExpects
	if header != "" {
		first, second, _ := strings.Cut(header, ",")
		x, err1 := strconv.ParseUint(strings.TrimSpace(first), 10, 40)
		y, err2 := strconv.ParseUint(strings.TrimSpace(second), 10, 40)
		if err1 != nil || err2 != nil {
			return heartBeats{}, fmt.Errorf("heart-beat is %.40q, but must be two numbers of milliseconds, such as 10000,10000", header)
		}
		sends, expects = time.Duration(x)*time.Millisecond, time.Duration(y)*time.Millisecond
	}
	floor := func(d time.Duration) time.Duration {
		if d <= 0 {
			return 0
		}
		return max(d, minHeartBeat)
	}
	return heartBeats{floor(sends), floor(expects)}, nil
}

// A connectedFrame, in the outbox, is the CONNECTED frame.
type connectedFrame struct {
	version            frame.Version
	beats              heartBeats
	session, requestID string
}

// build comes before the builder has a version, since CONNECTED is never escaped.
func (cf *connectedFrame) build(b *frame.Builder, release string) {
	b.Begin("CONNECTED")
	b.Header("version", cf.version.String())
	b.Header("heart-beat", fmt.Sprintf("%d,%d", cf.beats.clientExpects.Milliseconds(), cf.beats.clientSends.Milliseconds()))
	b.Header("session", cf.session)
	// stomp-php sends its durable and prefetch headers only if it finds "activemq" here.
	b.Header("server", "amqd/"+release+" (ActiveMQ-compatible)")
	if cf.requestID != "" {
		b.Header("response-id", cf.requestID)
		b.Header("receipt-id", cf.requestID)
	}
	b.EndText("")
}

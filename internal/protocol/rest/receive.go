package rest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

const (
	maxReadTimeout = 20 * time.Second // and the default, as in Classic
	maxClientBytes = 256
	cookieName     = "JSESSIONID"
)

func (s *Service) receive(r *request) error {
	from, err := r.destination()
	if err != nil {
		return err
	}
	timeout, err := r.readTimeout()
	if err != nil {
		return err
	}
	key := consumerKey{login: r.login(), client: cmp.Or(r.values.Get("clientId"), r.cookie()), destination: from}
	if len(key.client) > maxClientBytes {
		return invalid("a clientId or cookie may have %d bytes", maxClientBytes)
	}
	// A queue keeps its messages anyway, so a caller without a name needs nothing kept.
	oneShot := r.isTrue("oneShot")
	if key.client == "" && (oneShot || from.IsQueue()) {
		return s.receiveOnce(r, from, timeout)
	}
	idle, newCookie := idleTimeout, key.client == ""
	if newCookie {
		key.client, idle = rand.Text(), cookieTimeout
		http.SetCookie(r.w, &http.Cookie{
			Name: cookieName, Value: key.client, Path: Path, HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode,
		})
	}
	began := time.Now()
	k, err := s.acquire(r, key, newCookie, timeout)
	if err != nil {
		return err
	}
	defer k.release(idle)
	err = k.serve(r, from, max(0, timeout-time.Since(began)))
	if oneShot || k.consumer.consumer == nil {
		k.conn.Abort(errUnsubscribed)
	}
	return err
}

func (s *Service) receiveOnce(r *request, from openwire.Destination, timeout time.Duration) error {
	conn, err := s.connect(r)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer abortAtEnd(s.ctx, conn)() // and not the request's, which ends as soon as a client has its answer and hangs up
	return (&consumer{conn: conn}).serve(r, from, timeout)
}

func (r *request) readTimeout() (time.Duration, error) {
	ms, err := r.number("readTimeout", -1)
	if ms < 0 || ms > maxReadTimeout.Milliseconds() {
		return maxReadTimeout, err
	}
	return time.Duration(ms) * time.Millisecond, err
}

func (r *request) cookie() string {
	if cookie, err := r.Cookie(cookieName); err == nil {
		return cookie.Value
	}
	return ""
}

// serve answers with the next message, or with 204 if none comes in time.
func (c *consumer) serve(r *request, from openwire.Destination, timeout time.Duration) error {
	if err := c.subscribe(from, r.Header.Get("selector")); err != nil {
		return err
	}
	delivery, err := c.pull(r.Context(), timeout)
	switch {
	case err != nil:
		return cmp.Or(c.conn.Err(), c.withdraw(), err)
	case delivery == nil:
		r.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return c.deliver(r, delivery)
}

func (c *consumer) deliver(r *request, delivery *broker.Outgoing) error {
	end := broker.Settlement{Tag: delivery.Tag, Outcome: broker.Released}
	release, err := c.reserveCopy(delivery.Message)
	if err != nil {
		return cmp.Or(c.settle(end), err)
	}
	defer release()
	answer, err := newAnswer(delivery.Message, r.askedType())
	if err != nil {
		// It would come first again, and keep every later message from this client.
		err = fmt.Errorf("message %s cannot be an HTTP answer, and has been rejected: %w", delivery.Message.MessageID, err)
		end.Outcome, end.Cause = broker.Rejected, &openwire.Throwable{Class: "java.lang.Throwable", Message: err.Error()}
		return cmp.Or(c.settle(end), err)
	}
	if err := context.Cause(r.Context()); err != nil {
		return cmp.Or(c.settle(end), err)
	}
	if !c.consumer.MarkWritten(delivery) {
		return errUnsubscribed
	}
	end.Outcome = broker.Accepted
	if err := answer.write(r.w, c.conn); err != nil || c.conn.Err() != nil {
		end.Outcome = broker.Failed
	}
	_ = c.settle(end) // the answer has begun; a message that is not settled returns to its queue
	return nil
}

// reserveCopy asks the memory budget before a large body is decoded.
func (c *consumer) reserveCopy(m *openwire.Message) (release func(), err error) {
	if m.Size() <= smallBytes {
		return func() {}, nil
	}
	err = c.conn.Do(func(conn *broker.Connection, _ *broker.Deferred) (err error) {
		release, err = conn.ReserveCopy(m.Size())
		return err
	})
	return release, err
}

// askedType returns the Content-Type that the parameters ask for, if any.
func (r *request) askedType() string {
	switch {
	case r.isTrue("xml"):
		return "application/xml"
	case r.isTrue("json"):
		return "application/json"
	}
	return ""
}

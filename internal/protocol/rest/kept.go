package rest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/openwire"
)

const (
	// maxKept bounds the consumers that are kept between requests.
	maxKept = 1000
	// idleTimeout is how long one is kept without a request, as Classic keeps a session.
	idleTimeout = 30 * time.Minute
	// cookieTimeout replaces it until the client has shown that it sends its cookie back.
	cookieTimeout = time.Minute
	// minTurnWait is the least that a request waits for the one before it, which
	// settles its message only after its client has had the answer.
	minTurnWait = time.Second
)

var errUnsubscribed = fmt.Errorf("%w: the consumer has been closed", broker.ErrUnavailable)

type consumerKey struct {
	login       login
	client      string
	destination openwire.Destination
}

// A login stands for a caller's credentials. Only the first request for a kept consumer shows them to the broker,
// and the port's name for the caller would not do, since it may give one name to several of the broker's users.
type login [sha256.Size]byte

func (r *request) login() login {
	user, password, _ := r.BasicAuth()
	var subject []byte // which a renewed certificate keeps
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		subject = r.TLS.PeerCertificates[0].RawSubject
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %x", r.User, user, password, subject))
}

// A keptConsumer lasts from one request of a client to the next, so that it misses nothing on a topic.
type keptConsumer struct {
	consumer
	turn   chan struct{} // holds a value while a request uses the consumer, and for ever once that is closed
	idle   *time.Timer
	closed chan struct{}
	// unclaimed says that its cookie has not come back yet. Service.mu guards it.
	unclaimed bool
}

// acquire returns the consumer of a key, which it opens if need be, once it is the caller's turn. The caller then calls release.
func (s *Service) acquire(r *request, key consumerKey, newCookie bool, wait time.Duration) (*keptConsumer, error) {
	ctx, cancel := context.WithTimeoutCause(r.Context(), max(wait, minTurnWait),
		fmt.Errorf("%w: another request is using this client's consumer; give each its own clientId", broker.ErrInUse))
	defer cancel()
	for {
		k := s.claim(key)
		if k == nil {
			conn, err := s.connect(r)
			if err != nil {
				return nil, err
			}
			if k, err = s.keep(key, conn, newCookie); k != nil {
				return k, nil
			}
			conn.Close()
			if err != nil {
				return nil, err
			}
			continue
		}
		select {
		case k.turn <- struct{}{}:
			if k.conn.Err() == nil {
				k.idle.Stop()
				return k, nil
			}
			<-k.turn
			<-k.closed
		case <-k.closed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (k *keptConsumer) release(idle time.Duration) {
	k.idle.Reset(idle)
	<-k.turn
}

// claim returns the consumer of a key, or nil.
func (s *Service) claim(key consumerKey) *keptConsumer {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.kept[key]
	if k != nil {
		k.unclaimed = false
	}
	return k
}

// keep files a new consumer, whose turn is the caller's. It returns nil, and no error, if another request came first.
func (s *Service) keep(key consumerKey, conn *frontend.Local, unclaimed bool) (*keptConsumer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.kept[key] != nil:
		return nil, nil
	case len(s.kept) >= maxKept && !s.evictUnclaimedLocked():
		return nil, fmt.Errorf("%w: %d consumers are kept between requests; unsubscribe some, or ask with oneShot=true", ErrBusy, maxKept)
	}
	k := &keptConsumer{
		consumer: consumer{conn: conn}, turn: make(chan struct{}, 1), closed: make(chan struct{}), unclaimed: unclaimed,
		idle: time.AfterFunc(idleTimeout, func() { conn.Abort(errUnsubscribed) }),
	}
	k.turn <- struct{}{}
	s.kept[key] = k
	s.running.Go(func() { s.closeAfterAbort(key, k) })
	return k, nil
}

// evictUnclaimedLocked makes room, since a loop of calls that ignore cookies leaves one consumer for each.
func (s *Service) evictUnclaimedLocked() bool {
	for key, k := range s.kept {
		if k.unclaimed && len(k.turn) == 0 {
			k.conn.Abort(errUnsubscribed)
			delete(s.kept, key)
			return true
		}
	}
	return false
}

// closeAfterAbort is the only way that a kept consumer ends, whoever has aborted it.
func (s *Service) closeAfterAbort(key consumerKey, k *keptConsumer) {
	defer abortAtEnd(s.ctx, k.conn)()
	<-k.conn.Done()
	k.turn <- struct{}{}
	k.idle.Stop()
	k.conn.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kept[key] == k {
		delete(s.kept, key)
	}
	close(k.closed)
}

// unsubscribe closes the consumers of one client.
func (s *Service) unsubscribe(of login, client string) {
	s.abort(func(key consumerKey) bool { return key.login == of && key.client == client })
}

// CloseConsumers closes every kept consumer, as when REST messaging is turned off.
func (s *Service) CloseConsumers() { s.abort(func(consumerKey) bool { return true }) }

func (s *Service) abort(match func(consumerKey) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, k := range s.kept {
		if match(key) {
			k.conn.Abort(errUnsubscribed)
		}
	}
}

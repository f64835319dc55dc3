package mqtt

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/throttle"
	"github.com/amqd/amqd/openwire"
)

// maxWillBytes bounds the wills that wait for their delay. Beyond it, a will is published at once.
const maxWillBytes = 32 << 20

// sessions begins, keeps and ends one broker's sessions. The broker lets only one connection have a client
// id, so a session needs guarding only from the timers that run while its client is away.
type sessions struct {
	broker               *broker.Broker
	log                  logrus.FieldLogger
	willLog, unstoredLog throttle.Log
	lastWill             atomic.Uint32 // numbers their records

	mu        sync.Mutex // guards the rest, and the records of absent clients
	absent    map[string]*absence
	willBytes int
	shares    map[string]*share // by the name of the shared subscription
	lastShare uint32
}

// An absence is what is due to happen to a session without a connection.
type absence struct {
	expiry, willDue *time.Timer
	will            *will
}

// A share counts the sessions that have a shared subscription, which ends with the last of them.
type share struct {
	number   uint32 // of its record
	sessions int
}

// recoverSessions ends the sessions that have expired, and the shared subscriptions that only unstored ones had.
// It takes up the wills of the connections that a crash or a failover has ended.
func recoverSessions(b *broker.Broker, log logrus.FieldLogger) *sessions {
	s := &sessions{broker: b, log: log, absent: map[string]*absence{}, shares: map[string]*share{}}
	work := b.NewDeferred()
	defer work.Flush()
	common := map[recordKind][]broker.Record{}
	for _, r := range b.Records("") {
		kind, _ := splitKey(r.Key)
		common[kind] = append(common[kind], r)
	}
	s.recover(work, common[shareRecord])
	for _, r := range common[willRecord] {
		s.recoverWill(work, r)
	}
	return s
}

func (s *sessions) recover(work *broker.Deferred, shares []broker.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range shares {
		_, s.lastShare = splitKey(r.Key)
		s.shares[string(r.Value)] = &share{number: s.lastShare, sessions: 1} // held until all are counted
	}
	for _, clientID := range s.broker.ClientsWithRecords() {
		if clientID != "" {
			s.recoverLocked(work, clientID)
		}
	}
	for _, r := range shares {
		s.unshareLocked(work, string(r.Value))
	}
}

func (s *sessions) recoverLocked(work *broker.Deferred, clientID string) {
	found := parseSession(s.broker.Records(clientID))
	if found == nil {
		s.broker.DeleteRecords(work, clientID)
		return
	}
	for _, sub := range found.subscriptions {
		if shared := s.shares[sub.Name]; sub.Kind == fromShared && shared != nil {
			shared.sessions++
		}
	}
	s.keepLocked(work, found)
}

// An openedSession is a session as a CONNECT finds it.
type openedSession struct {
	session *session
	records []broker.Record // of one that is resumed
	resumed bool
	changed bool // the CONNACK must wait for the store
}

// open resumes the client's session, or begins one.
func (s *sessions) open(work *broker.Deferred, client *broker.Connection, cleanStart bool, expiry uint32) (openedSession, error) {
	var due *will
	defer func() { s.publishLate(work, due) }()
	s.mu.Lock()
	defer s.mu.Unlock()
	clientID, user := client.Info().ClientID, client.Info().UserName
	records := s.broker.Records(clientID)
	old := parseSession(records)
	if old != nil && old.User != user {
		if err := client.AllowOthersSession(); err != nil {
			return openedSession{}, err
		}
	}
	isFirst := old == nil
	if isFirst {
		old = inheritSession(client)
	}
	resumes := old != nil && !cleanStart
	if isFirst && (expiry > 0 || resumes) {
		if err := s.broker.AdmitRecords(); err != nil {
			return openedSession{}, err
		}
	}
	waiting := s.endAbsenceLocked(clientID)
	opened := openedSession{session: old, resumed: resumes, changed: old != nil || len(records) > 0 || expiry > 0}
	switch {
	case !resumes:
		due = waiting
		s.endLocked(work, cmp.Or(old, newSession(clientID))) // a blocked send may have left a record without a head
		opened.session = newSession(clientID)
		opened.session.stored = expiry > 0
	case isFirst: // the head comes last, so that after a crash the session is whole or is inherited again
		s.broker.DeleteRecords(work, clientID)
		for _, sub := range old.subscriptions {
			s.saveSubscription(work, old, sub)
		}
	default:
		opened.records = records
		s.forgetWill(work, waiting)
	}
	opened.session.sessionHead = sessionHead{User: user, Expiry: expiry}
	if opened.session.stored {
		s.write(work, opened.session.headRecord())
	}
	return opened, nil
}

// leave keeps or ends a session whose connection has ended. w is its will, if that is to wait.
func (s *sessions) leave(work *broker.Deferred, left *session, w *will) {
	defer func() { s.publishLate(work, w) }()
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.keepLocked(work, left)
	if kept && w != nil {
		w = s.delayWillLocked(left, w)
	}
}

// delayWillLocked has the will of an absent client wait for the rest of its delay, or returns it if it is due.
func (s *sessions) delayWillLocked(of *session, w *will) (due *will) {
	wait := time.Until(time.UnixMilli(of.LeftAt).Add(w.delay()))
	if wait <= 0 || s.willBytes > maxWillBytes {
		return w
	}
	a := s.absenceLocked(of.clientID)
	due = s.takeWillLocked(a) // a crash may have come just as an earlier one was to be published
	a.will = w
	s.willBytes += w.size()
	a.willDue = s.broker.After(wait, func(work *broker.Deferred) {
		s.mu.Lock()
		due := s.takeWillLocked(a)
		s.mu.Unlock()
		s.publishLate(work, due)
	})
	return due
}

// keepLocked keeps a session without a connection until it expires. It ends one that has, and then reports false.
func (s *sessions) keepLocked(work *broker.Deferred, kept *session) bool {
	now := time.Now()
	if kept.LeftAt == 0 && kept.Expiry > 0 {
		kept.LeftAt = now.UnixMilli()
		s.write(work, kept.headRecord())
	}
	left := time.UnixMilli(kept.LeftAt).Add(time.Duration(kept.Expiry) * time.Second).Sub(now)
	if kept.Expiry == 0 || left <= 0 {
		s.endLocked(work, kept)
		return false
	}
	// As for a durable subscription, the time before the broker started does not count as abandonment.
	if abandoned := s.broker.AbandonedAfter(); abandoned > 0 {
		left = min(left, abandoned)
	} else if kept.Expiry == neverExpires {
		return true
	}
	clientID := kept.clientID
	a := s.absenceLocked(clientID)
	a.expiry = s.broker.After(left, func(work *broker.Deferred) { s.publishLate(work, s.expire(work, clientID, a)) })
	return true
}

// expire ends a session unless its client has come back, and returns its will if that still waits.
func (s *sessions) expire(work *broker.Deferred, clientID string, a *absence) *will {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.absent[clientID] != a {
		return nil
	}
	s.endLocked(work, parseSession(s.broker.Records(clientID)))
	return s.endAbsenceLocked(clientID)
}

func (s *sessions) absenceLocked(clientID string) *absence {
	if s.absent[clientID] == nil {
		s.absent[clientID] = new(absence)
	}
	return s.absent[clientID]
}

// endAbsenceLocked stops a session's timers, and returns its will if that still waits.
func (s *sessions) endAbsenceLocked(clientID string) *will {
	a := s.absent[clientID]
	if a == nil {
		return nil
	}
	delete(s.absent, clientID)
	if a.expiry != nil {
		a.expiry.Stop()
	}
	return s.takeWillLocked(a)
}

func (s *sessions) takeWillLocked(a *absence) *will {
	w := a.will
	if w != nil {
		a.willDue.Stop()
		a.will = nil
		s.willBytes -= w.size()
	}
	return w
}

// endLocked deletes all that a session has stored.
func (s *sessions) endLocked(work *broker.Deferred, ended *session) {
	for _, sub := range ended.subscriptions {
		s.deleteBacklog(work, ended, sub)
	}
	s.broker.DeleteRecords(work, ended.clientID)
	for _, sub := range ended.subscriptions {
		if sub.Kind == fromShared {
			s.unshareLocked(work, sub.Name)
		}
	}
}

func (s *sessions) write(work *broker.Deferred, r broker.Record) {
	s.broker.WriteRecords(work, []broker.Record{r}, nil)
}

func (s *sessions) saveSubscription(work *broker.Deferred, of *session, sub *subscription) {
	if of.stored {
		s.write(work, of.recordOf(sub))
	}
}

// deleteBacklog deletes what a subscription, which has no consumer, has for itself.
func (s *sessions) deleteBacklog(work *broker.Deferred, of *session, sub *subscription) {
	switch sub.Kind {
	case fromDurable:
		s.broker.EndSubscription(work, of.clientID, sub.Name)
	case fromOwnQueue:
		s.broker.EndQueue(work, openwire.Queue(sub.Name))
	}
}

// forgetSubscription undoes saveSubscription and share.
func (s *sessions) forgetSubscription(work *broker.Deferred, of *session, sub *subscription) {
	if of.stored {
		s.write(work, of.record(subscriptionRecord, sub.number, nil))
	}
	if sub.Kind == fromShared {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unshareLocked(work, sub.Name)
	}
}

func (s *sessions) hasShare(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shares[name] != nil
}

// share counts one more session in a shared subscription. Its record lets a start delete one that nobody has any more.
func (s *sessions) share(work *broker.Deferred, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shares[name] == nil {
		s.lastShare++
		s.shares[name] = &share{number: s.lastShare}
		s.write(work, broker.Record{Key: joinKey(shareRecord, s.lastShare), Value: []byte(name)})
	}
	s.shares[name].sessions++
}

func (s *sessions) unshareLocked(work *broker.Deferred, name string) {
	shared := s.shares[name]
	if shared == nil {
		return
	}
	shared.sessions--
	if shared.sessions == 0 {
		delete(s.shares, name)
		s.broker.EndSubscription(work, broker.GlobalClientID, name)
		s.write(work, broker.Record{Key: joinKey(shareRecord, shared.number)})
	}
}

// Package session keeps the console's sessions, in bounded memory.
//
// A session is a login that is encrypted under a token, which only the browser has. Neither the browser nor
// the broker alone holds the password, yet each request can be checked against the users of that moment, as
// one with HTTP Basic is. That is the only way to learn of a new password or a locked account in a directory.
// The checks, and HTTP, are the caller's concern.
package session

import (
	"crypto/rand"
	"maps"
	"sync"
	"time"

	"github.com/amqd/amqd/internal/recent"
)

// The bounds on a node's sessions. One too many ends the session that has been idle longest.
const (
	MaxIdle    = 30 * time.Minute
	MaxAge     = 12 * time.Hour
	MaxPerUser = 20
	MaxInAll   = 1000
)

const runLength = 8

// An EndedError says why a session is over.
type EndedError string

func (e EndedError) Error() string { return string(e) }

// The reasons.
const (
	ErrSignedOut EndedError = "you have signed out"
	ErrIdle      EndedError = "the session has ended after 30 minutes without use"
	ErrTooOld    EndedError = "the session has ended 12 hours after it began"
	ErrTooMany   EndedError = "the session has ended to make room for a newer one"
	ErrLogin     EndedError = "the session has ended because its user was removed or has a new password"
	ErrNoAccess  EndedError = "the session has ended because its user has lost access"
	ErrRestarted EndedError = "the broker has restarted, which ends every session"
	ErrUnknown   EndedError = "the session has ended"
)

// A Table holds the sessions that began on one node. It is safe for concurrent use.
type Table struct {
	run   string
	onEnd func(user string, why EndedError)

	mu       sync.Mutex
	sessions map[ID]*session
	ended    recent.Map[ID, EndedError]
}

type session struct {
	user      string
	encrypted []byte
	check     func() EndedError
	begun     time.Time
	used      time.Time // guarded by Table.mu
}

// NewTable returns a table that calls onEnd, under no lock, for each of its sessions that ends.
func NewTable(onEnd func(user string, why EndedError)) *Table {
	return &Table{run: rand.Text()[:runLength], onEnd: onEnd, sessions: map[ID]*session{}}
}

// Begin starts a session on this node. check returns why it must end, or "". It must not wait.
func (t *Table) Begin(node string, login Login, check func() EndedError) Token {
	token, now := newToken(node, t.run), time.Now()
	added := &session{user: login.Name, encrypted: token.encrypt(login), check: check, begun: now, used: now}
	t.mu.Lock()
	var displaced *session
	if id, full := t.idlestLocked(login.Name); full {
		displaced = t.endLocked(id, ErrTooMany)
	}
	t.sessions[token.ID()] = added
	t.mu.Unlock()
	if displaced != nil {
		t.onEnd(displaced.user, ErrTooMany)
	}
	return token
}

// idlestLocked returns the session that must go, if there is no room for another of this user's.
func (t *Table) idlestLocked(user string) (_ ID, full bool) {
	var ofAll, ofUser ID
	own := 0
	isIdler := func(s *session, than ID) bool { return t.sessions[than] == nil || s.used.Before(t.sessions[than].used) }
	for id, s := range t.sessions {
		if isIdler(s, ofAll) {
			ofAll = id
		}
		if s.user != user {
			continue
		}
		own++
		if isIdler(s, ofUser) {
			ofUser = id
		}
	}
	if own >= MaxPerUser {
		return ofUser, true
	}
	return ofAll, len(t.sessions) >= MaxInAll
}

// Use returns a session's encrypted login, and starts its idle time anew. Its error is an EndedError.
func (t *Table) Use(id ID) ([]byte, error) {
	t.mu.Lock()
	s := t.sessions[id]
	t.mu.Unlock()
	if s != nil {
		t.review(id, s)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.sessions[id]; s != nil {
		s.used = time.Now()
		return s.encrypted, nil
	}
	if why, known := t.ended.Get(id); known {
		return nil, why
	}
	if id.Run != t.run {
		return nil, ErrRestarted
	}
	return nil, ErrUnknown
}

// Review ends the sessions that have run out, or whose check fails.
func (t *Table) Review() {
	t.mu.Lock()
	sessions := maps.Clone(t.sessions)
	t.mu.Unlock()
	for id, s := range sessions {
		t.review(id, s)
	}
}

func (t *Table) review(id ID, s *session) {
	t.mu.Lock()
	idle := time.Since(s.used)
	t.mu.Unlock()
	why := s.check()
	switch {
	case idle >= MaxIdle:
		why = ErrIdle
	case time.Since(s.begun) >= MaxAge:
		why = ErrTooOld
	}
	if why != "" {
		t.End(id, why)
	}
}

// End ends a session. Of one that another node holds, it only takes note for HasEnded.
func (t *Table) End(id ID, why EndedError) {
	t.mu.Lock()
	s := t.endLocked(id, why)
	t.mu.Unlock()
	if s != nil {
		t.onEnd(s.user, why)
	}
}

func (t *Table) endLocked(id ID, why EndedError) *session {
	s := t.sessions[id]
	delete(t.sessions, id)
	if _, known := t.ended.Get(id); !known {
		t.ended.Put(id, why)
	}
	if t.ended.CurrentLen() >= MaxInAll {
		t.ended.Rotate()
	}
	return s
}

// HasEnded reports whether a session is among the latest that have ended.
func (t *Table) HasEnded(id ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, known := t.ended.Get(id)
	return known
}

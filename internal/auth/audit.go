package auth

import (
	"errors"

	"github.com/amqd/amqd/internal/audit"
)

// A loginError is ErrLogin or ErrUnavailable, with what only the audit trail is told.
type loginError struct {
	answer error  // all that the client learns
	user   string // empty unless it is a user's name, since people type passwords there
	cause  error  // for the operator; may be nil
}

func (e *loginError) Error() string { return e.answer.Error() }
func (e *loginError) Unwrap() error { return e.answer }

// LoginEvent describes the result of [Realm.Login] for the audit trail.
func LoginEvent(from audit.Actor, object string, p *Principal, err error) audit.Event {
	e := audit.Event{Actor: from, Kind: audit.Login, Action: "login", Object: object, Outcome: audit.Done, Err: err}
	if errors.Is(err, ErrUnavailable) {
		e.Outcome = audit.Failed
	} else if err != nil {
		e.Outcome = audit.Refused
	}
	if failure, ok := errors.AsType[*loginError](err); ok {
		e.User = failure.user
		if failure.cause != nil {
			e.Err = failure.cause
		}
	} else if p != nil {
		e.User = p.Name()
	}
	return e
}

package auth

import (
	"errors"

	"github.com/amqd/amqd/internal/audit"
)

// A loginError is ErrLogin, with what only the audit trail is told.
type loginError struct {
	user string // empty unless it is a user's name, since people type passwords there
	hint string // for the operator
}

func (*loginError) Error() string { return ErrLogin.Error() }
func (*loginError) Unwrap() error { return ErrLogin }

// LoginEvent describes the result of [Realm.Login] for the audit trail.
func LoginEvent(from audit.Actor, object string, p *Principal, err error) audit.Event {
	e := audit.Event{Actor: from, Kind: audit.Login, Action: "login", Object: object, Outcome: audit.Done, Err: err}
	if err != nil {
		e.Outcome = audit.Refused
	}
	if failed, ok := errors.AsType[*loginError](err); ok {
		e.User = failed.user
		if failed.hint != "" {
			e.Err = errors.New(failed.hint)
		}
	} else if p != nil {
		e.User = p.Name()
	}
	return e
}

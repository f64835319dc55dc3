package broker

import (
	"errors"
	"fmt"

	"github.com/amqd/amqd/openwire"
)

// The broker's errors wrap one of these where a client can act on the kind.
var (
	ErrDenied              = errors.New("not authorized")
	ErrInvalidClientID     = errors.New("invalid client id")
	ErrInvalidDestination  = errors.New("invalid destination")
	ErrInvalidSelector     = errors.New("invalid selector")
	ErrInvalidMessage      = errors.New("invalid message")
	ErrNoSpace             = errors.New("no space")
	ErrLimit               = errors.New("limit reached")
	ErrTooManyDestinations = errors.New("too many destinations")
	ErrRolledBack          = errors.New("transaction rolled back")
	ErrClosed              = errors.New("the connection is closed")
	// ErrUnknownOutcome must not reach a client as a refusal, for the change may
	// have been stored. Close the connection, and a failover client asks again.
	ErrUnknownOutcome = errors.New("the store did not confirm the change")
)

// MissingTemporaryError reports a send to a temporary destination that is gone.
type MissingTemporaryError struct {
	Destination openwire.Destination
}

func (e *MissingTemporaryError) Error() string {
	return fmt.Sprintf("%s does not exist: it was deleted, or its connection closed", e.Destination)
}

// XAError is the failure of an XA operation.
type XAError struct {
	Code int // one of javax.transaction.xa.XAException's
	Err  error
}

func (e *XAError) Error() string { return e.Err.Error() }
func (e *XAError) Unwrap() error { return e.Err }

const (
	xaRolledBack = 100 // XA_RBROLLBACK
	xaUnknownID  = -4  // XAER_NOTA
	xaInvalid    = -5  // XAER_INVAL
	xaProtocol   = -6  // XAER_PROTO
)

// A refusal matches both kind and cause in errors.Is, but has only the text of cause.
type refusal struct{ kind, cause error }

func (r refusal) Error() string   { return r.cause.Error() }
func (r refusal) Unwrap() []error { return []error{r.kind, r.cause} }

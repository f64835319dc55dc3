package amqp

import (
	"errors"
	"fmt"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/amqp/wire"
)

// A condition is AMQP's name for a kind of error.
type condition string

const (
	internalError         condition = "amqp:internal-error"
	notFound              condition = "amqp:not-found"
	unauthorizedAccess    condition = "amqp:unauthorized-access"
	decodeError           condition = "amqp:decode-error"
	resourceLimitExceeded condition = "amqp:resource-limit-exceeded"
	invalidField          condition = "amqp:invalid-field"
	notImplemented        condition = "amqp:not-implemented"
	resourceLocked        condition = "amqp:resource-locked"
	illegalState          condition = "amqp:illegal-state"
	connectionForced      condition = "amqp:connection:forced"
	framingError          condition = "amqp:connection:framing-error"
	handleInUse           condition = "amqp:session:handle-in-use"
	unattachedHandle      condition = "amqp:session:unattached-handle"
	detachForced          condition = "amqp:link:detach-forced"
	transferLimitExceeded condition = "amqp:link:transfer-limit-exceeded"
	messageSizeExceeded   condition = "amqp:link:message-size-exceeded"
	unknownTransaction    condition = "amqp:transaction:unknown-id"
	transactionRollback   condition = "amqp:transaction:rollback"
)

// A conditionError is an error that knows its condition.
type conditionError struct {
	condition condition
	error
}

func (e *conditionError) Unwrap() error { return e.error }

func failure(c condition, format string, args ...any) error {
	return &conditionError{c, fmt.Errorf(format, args...)}
}

// conditions has those of the other packages' errors. The first that matches applies.
var conditions = []struct {
	err       error
	condition condition
}{
	{broker.ErrRolledBack, transactionRollback},
	{broker.ErrDenied, unauthorizedAccess},
	{auth.ErrLogin, unauthorizedAccess},
	{wire.ErrFraming, framingError},
	{wire.ErrMalformed, decodeError},
	{broker.ErrInvalidClientID, invalidField},
	{broker.ErrInvalidDestination, invalidField},
	{broker.ErrInvalidSelector, invalidField},
	{broker.ErrInvalidMessage, invalidField},
	{broker.ErrSubscriptionInUse, resourceLocked},
	{broker.ErrNoSpace, resourceLimitExceeded},
	{broker.ErrLimit, resourceLimitExceeded},
	{broker.ErrTooManyDestinations, resourceLimitExceeded},
	{frontend.ErrSilent, resourceLimitExceeded},
	{frontend.ErrStopping, connectionForced},
}

func conditionOf(err error) condition {
	if known, ok := errors.AsType[*conditionError](err); ok {
		return known.condition
	}
	if _, ok := errors.AsType[*broker.MissingTemporaryError](err); ok {
		return notFound
	}
	for _, c := range conditions {
		if errors.Is(err, c.err) {
			return c.condition
		}
	}
	return internalError
}

// buildError appends the field of an error, which is null for nil.
func (w *writer) buildError(err error) {
	const longest, restOfFrame = 2048, 200
	b := &w.frames
	if err == nil {
		b.Null(1)
		return
	}
	fields := b.Fields(wire.Error)
	b.Symbol(string(conditionOf(err)))
	text := err.Error()
	b.String(strings.ToValidUTF8(text[:min(len(text), longest, w.frameSize-restOfFrame)], ""))
	if errors.Is(err, broker.ErrInvalidClientID) { // which Qpid JMS makes an InvalidClientIDException of
		info := b.Map()
		b.Symbol("invalid-field")
		b.Symbol("container-id")
		b.End(info)
	}
	b.End(fields)
}

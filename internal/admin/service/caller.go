package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/openwire"
)

// ErrForbidden is wrapped by the refusal of a Caller who lacks a right.
var ErrForbidden = errors.New("forbidden")

// A Caller is who asks. The zero value may neither change anything nor read messages.
type Caller struct {
	User     string `json:"user"`
	Address  string `json:"-"`
	Protocol string `json:"-"`
	Via      string `json:"via,omitempty"` // the node that has relayed the request
	Admin    bool   `json:"admin"`
	Reader   bool   `json:"reader"`    // of all messages and selectors
	SignedIn bool   `json:"signed_in"` // it has a session of the console

	// Permissions, if set, are the user's as a messaging client, by which it may browse what it could consume.
	Permissions broker.Guard `json:"-"`
}

// MayBrowse reports whether the caller may see the messages of one queue.
func (c Caller) MayBrowse(queue openwire.Destination) bool {
	if c.Reader {
		return true
	}
	// The right to read temporary queues covers only a connection's own.
	return c.Permissions != nil && queue.Kind == openwire.KindQueue && c.Permissions.Allow(policy.Read, queue) == nil
}

type callerKey struct{}

// WithCaller returns the context for c's request.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf returns who made a request. It has no rights once ctx has been ended with ErrForbidden.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	if errors.Is(context.Cause(ctx), ErrForbidden) {
		c.Admin, c.Reader, c.Permissions = false, false, nil
	}
	return c
}

// Actor returns the caller as the audit trail names it.
func (c Caller) Actor() audit.Actor {
	return audit.Actor{User: c.User, Address: c.Address, Protocol: c.Protocol, Via: c.Via}
}

// A Request is what an operator asks for, as the audit trail records it.
type Request struct {
	Action, Object string
	Details        logrus.Fields
	ReadOnly       bool
}

// Privileged runs do if the caller is an administrator, and records what came of
// it, with whatever do has added to r.
func (n *Node) Privileged(ctx context.Context, r *Request, do func() error) error {
	c := CallerOf(ctx)
	if !c.Admin {
		return n.Refuse(ctx, r, fmt.Errorf("%w: user %q is in no admin group, which %s needs; see http.admin_groups",
			ErrForbidden, c.User, r.Action))
	}
	return n.recordOutcome(ctx, r, do())
}

// Refuse records that the caller may not do what it asked, and returns cause.
func (n *Node) Refuse(ctx context.Context, r *Request, cause error) error {
	n.record(ctx, r, audit.Refused, cause)
	return cause
}

func (n *Node) recordOutcome(ctx context.Context, r *Request, err error) error {
	outcome := audit.Done
	if err != nil {
		outcome = audit.Failed
	}
	n.record(ctx, r, outcome, err)
	return err
}

// record waits for the line, so that no answer is given before it is written.
func (n *Node) record(ctx context.Context, r *Request, outcome audit.Outcome, err error) {
	kind := audit.Change
	if r.ReadOnly {
		kind = audit.Read
	}
	n.Audit.Record(audit.Event{
		Actor:   CallerOf(ctx).Actor(),
		Kind:    kind,
		Action:  r.Action,
		Object:  r.Object,
		Outcome: outcome,
		Err:     err,
		Details: r.Details,
	})
	n.Audit.Flush()
}

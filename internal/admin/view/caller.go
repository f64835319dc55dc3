package view

import (
	"context"
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"
)

// ErrForbidden is wrapped by the refusal of a Caller who lacks a right.
var ErrForbidden = errors.New("forbidden")

// A Caller is who asks. The zero value may neither change anything nor read messages.
type Caller struct {
	User    string `json:"user"`
	Address string `json:"-"`
	Admin   bool   `json:"admin"`
	Reader  bool   `json:"reader"` // of messages
}

type callerKey struct{}

// WithCaller returns the context for c's request.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf returns who made a request.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// Privileged runs do if the caller is an administrator, and logs what came of
// it, with whatever do has added to fields.
func (n *Node) Privileged(ctx context.Context, action string, fields logrus.Fields, do func() error) error {
	c := CallerOf(ctx)
	var err error
	if c.Admin {
		err = do()
	} else {
		err = fmt.Errorf("%w: user %q is in no admin group, which %s needs; see http.admin_groups", ErrForbidden, c.User, action)
	}
	entry := n.record(ctx, action, fields)
	if err != nil {
		entry.WithError(err).Warn("an operator's request failed")
	} else {
		entry.Info("an operator's request was carried out")
	}
	return err
}

// record returns a log entry that says who asked for what.
func (n *Node) record(ctx context.Context, action string, fields logrus.Fields) *logrus.Entry {
	c := CallerOf(ctx)
	return n.Logger.WithFields(fields).WithFields(logrus.Fields{"action": action, "user": c.User, "address": c.Address})
}

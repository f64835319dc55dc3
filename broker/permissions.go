package broker

import (
	"fmt"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// A Guard decides what one connection's user may do.
type Guard interface {
	// Allow is asked about each plain or wildcard destination, never a composite one.
	Allow(policy.Right, openwire.Destination) error
}

// A Login is what is known of one connection's user, which a reload may change. Its methods must not block.
type Login interface {
	// Admitted returns why the connection may no longer stay open, if it may not.
	Admitted() error
	// IsTrustedBridge reports whether the user is known to be another broker.
	IsTrustedBridge() bool
	// Stamp sets a message's JMSXUserID to the user's name, if the settings ask for that.
	Stamp(*openwire.Message) error
}

// check asks the guard. The broker itself, a nil Connection, has every right.
func (c *Connection) check(right policy.Right, name openwire.Destination) error {
	if c == nil || c.opts.Guard == nil {
		return nil
	}
	if err := c.opts.Guard.Allow(right, name); err != nil {
		return refusal{ErrDenied, err}
	}
	return nil
}

var usualActions = [...]string{policy.Read: "read", policy.Write: "send", policy.Admin: "create"}

// allow is check for something that the client has asked for, whose refusal is audited.
func (c *Connection) allow(right policy.Right, name openwire.Destination) error {
	return c.allowTo(usualActions[right], right, name)
}

func (c *Connection) allowTo(action string, right policy.Right, name openwire.Destination) error {
	if err := c.check(right, name); err != nil {
		return c.deny(action, name, err)
	}
	return nil
}

// allowMembers returns the members of name, if the user has a right on them all.
func (c *Connection) allowMembers(action string, right policy.Right, name openwire.Destination) ([]openwire.Destination, error) {
	names, err := members(name)
	for i := 0; err == nil && i < len(names); i++ {
		err = c.allowTo(action, right, names[i])
	}
	return names, err
}

// has reports whether the user has a right on each member of name.
func (c *Connection) has(right policy.Right, name openwire.Destination) bool {
	return !slices.ContainsFunc(name.Members(), func(member openwire.Destination) bool { return c.check(right, member) != nil })
}

// MayRead reports whether the user may be shown the messages of each member of
// name. The right to read temporary destinations covers only the user's own, so
// another's takes the right to read every queue or every topic.
func (c *Connection) MayRead(name openwire.Destination) bool {
	return c.has(policy.Read, name) && !slices.ContainsFunc(name.Members(), func(member openwire.Destination) bool {
		return member.IsTemporary() && !c.ownsTemporary(member) && !c.has(policy.Read, wildcardForKind(member))
	})
}

// MayWrite reports whether the user may send to each member of name.
func (c *Connection) MayWrite(name openwire.Destination) bool { return c.has(policy.Write, name) }

func (c *Connection) ownsTemporary(name openwire.Destination) bool {
	d, ok := c.b.destinations.Load(name)
	return ok && d.owner != nil && d.owner.info.UserName == c.info.UserName
}

func wildcardForKind(name openwire.Destination) openwire.Destination {
	if name.IsQueue() {
		return openwire.Queue(">")
	}
	return openwire.Topic(">")
}

// MaySeeSelectors reports whether the user may be shown the selectors of name's
// consumers, which quote what its messages hold. A bridge that may forward to
// name needs them to choose its messages.
func (c *Connection) MaySeeSelectors(name openwire.Destination) bool {
	return c.MayRead(name) || c.IsBroker() && c.has(policy.Write, name)
}

// MayForward returns nil if a bridge may carry fw. A peer chooses its own name, and with it
// its Forwarder, so an unconfirmed Forward may have been sent under another login.
func (c *Connection) MayForward(fw *Forward) error {
	name := fw.window.q.name
	if name.IsTemporary() && fw.consumer != nil && !c.mayActFor(fw.consumer.conn) {
		return c.deny("read", name, fmt.Errorf("%w: %s belongs to another user's bridge", ErrDenied, name))
	}
	return c.allow(policy.Read, name)
}

// mayActFor reports whether a bridge may take the replies that are meant for another bridge's peer.
func (c *Connection) mayActFor(other *Connection) bool {
	return c.opts.Login == nil || c.opts.Login.IsTrustedBridge() || c.info.UserName == other.info.UserName
}

// clearForgedOrigin keeps a client from passing its message off as a dead letter from a
// destination that it may not write to. An operator's retry would put it there.
func (c *Connection) clearForgedOrigin(m *openwire.Message) {
	if !m.OriginalDestination.IsZero() && IsDeadLetter(m) && !c.has(policy.Write, m.OriginalDestination) {
		m.OriginalDestination = openwire.Destination{}
	}
}

// setUserID keeps a forwarded JMSXUserID only from a trusted bridge, since any client can call itself a broker.
func (c *Connection) setUserID(m *openwire.Message) error {
	login, claimed := c.opts.Login, m.UserID
	forwarded := claimed.Valid && c.IsBroker()
	if login == nil || forwarded && login.IsTrustedBridge() {
		return nil
	}
	err := login.Stamp(m)
	if forwarded && m.UserID != claimed {
		c.b.userIDLog.Warn(c.b.log, "replacing the JMSXUserID of a forwarded message with the bridge's login; "+
			"to keep it, add that login's group to security.trusted_bridges",
			logrus.Fields{"client": c.info.ClientID, "user": c.info.UserName})
	}
	return err
}

// reauthorize closes the connection if its user has lost a right that it uses. It closes
// the whole connection, since most clients cannot be told why one consumer has ended.
func (c *Connection) reauthorize() {
	if c.outbox.Err() != nil {
		return
	}
	if err := c.checkStillAuthorized(); err != nil {
		c.outbox.Abort(c.deny("stay connected", "connection://"+c.info.ClientID, err))
	}
}

// checkStillAuthorized returns why the connection may no longer stay open, if it may not.
func (c *Connection) checkStillAuthorized() error {
	for _, consumer := range c.Consumers() {
		for _, name := range consumer.info.Destination.Members() {
			if err := c.check(policy.Read, name); err != nil {
				return err
			}
		}
	}
	if c.opts.Login == nil {
		return nil
	}
	if err := c.opts.Login.Admitted(); err != nil {
		return refusal{ErrDenied, err}
	}
	return nil
}

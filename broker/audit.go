package broker

import "fmt"

// An AuditRecord tells of a lasting change, or of something that a client tried
// without the right. It leaves out what an operator does through the HTTP port.
type AuditRecord struct {
	// These are empty if the broker acted by itself.
	User, Address, Protocol string

	Action   string // such as "send" or "delete"
	Object   string // such as "queue://orders"
	Messages int64  // how many the change has destroyed
	Denied   error  // why it was refused, if it was
}

// audit reports r in the name of a connection, which is nil for the broker itself.
func (b *Broker) audit(by *Connection, r AuditRecord) {
	if b.opts.Audit == nil || by != nil && by.isOperator() {
		return
	}
	if by != nil {
		r.User, r.Address, r.Protocol = by.info.UserName, by.opts.RemoteAddress, by.opts.Protocol
	}
	b.opts.Audit(r)
}

func (c *Connection) isOperator() bool { return c.outbox == nil }

// deny reports that the client is refused an action, and returns cause.
func (c *Connection) deny(action string, object any, cause error) error {
	c.b.audit(c, AuditRecord{Action: action, Object: fmt.Sprint(object), Denied: cause})
	return cause
}

// auditDeletion comes before the deletion, while the messages can be counted.
// Temporary destinations are left out, as each request may have its own.
func (b *Broker) auditDeletion(by *Connection, d *destination) {
	if d.name.IsTemporary() {
		return
	}
	r := AuditRecord{Action: "delete", Object: d.name.String()}
	if d.queue != nil {
		r.Messages = d.queue.size()
	}
	b.audit(by, r)
}

// auditUnsubscribe is auditDeletion for a durable subscription.
func (b *Broker) auditUnsubscribe(by *Connection, q *queue) {
	b.audit(by, AuditRecord{Action: "unsubscribe", Object: q.sub.durable.auditName(), Messages: q.size()})
}

func (k durableKey) auditName() string { return "subscription://" + k.clientID + ":" + k.name }

package node

import (
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/audit"
)

// auditBroker puts the broker's records in the trail.
func (n *Node) auditBroker(r broker.AuditRecord) {
	if _, address, isURL := strings.Cut(r.Address, "://"); isURL {
		r.Address = address
	}
	e := audit.Event{
		Actor: audit.Actor{User: r.User, Address: r.Address, Protocol: r.Protocol},
		Kind:  audit.Change, Action: r.Action, Object: r.Object, Outcome: audit.Done, Err: r.Denied,
	}
	if r.Denied != nil {
		e.Outcome = audit.Refused
	}
	if r.Messages > 0 {
		e.Details = logrus.Fields{"messages": r.Messages}
	}
	n.trail.Record(e)
}

package migrate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// A backlog is a queue, or a durable subscription to a topic.
type backlog struct {
	destination                      openwire.Destination
	clientID, subscription, selector string
	noLocal                          bool
}

// scheduler stands for the jobs in a report.
var scheduler backlog

func (b backlog) isSubscription() bool { return b.subscription != "" }

func (b backlog) String() string {
	switch {
	case b == scheduler:
		return "scheduled jobs"
	case b.isSubscription():
		return fmt.Sprintf("subscription %s of %s", b.subscription, b.clientID)
	}
	return b.destination.String()
}

// emptyImport returns an import that creates the backlog, to which messages may be added.
func (b backlog) emptyImport() importer.Import {
	if !b.isSubscription() {
		return importer.Import{Destination: b.destination.String()}
	}
	return importer.Import{Subscription: &importer.ImportedDurable{
		ClientID: b.clientID, Name: b.subscription, Topic: b.destination.Name, Selector: b.selector, NoLocal: b.noLocal,
	}}
}

// An inventory is what the source has, and who else uses it, at one moment.
type inventory struct {
	topics   []openwire.Destination
	backlogs []backlog
	caveats  []string // what the survey could not make sure of

	clients   map[openwire.ConnectionID]*openwire.ConnectionInfo
	consumers []*openwire.ConsumerInfo
	producers []*openwire.ProducerInfo
	prepared  []openwire.TransactionID

	instance    string // differs after each restart
	taken       time.Time
	sourceClock int64 // at that time, in epoch milliseconds
}

// arrivedSince reports whether m reached the source after the inventory. A time
// in the future only means that the source's clock has been set back.
func (inv *inventory) arrivedSince(m *openwire.Message) bool {
	return m.BrokerInTime > inv.sourceClock && m.BrokerInTime <= inv.sourceClock+(time.Since(inv.taken)+time.Second).Milliseconds()
}

// mayOpen reports whether the backlog can be looked into without harm.
func (inv *inventory) mayOpen(b backlog) bool { return !b.isSubscription() || inv.whyInUse(b) == "" }

// whyInUse returns why the backlog must be left alone, or "". Another consumer
// holds messages that cannot be seen, and would take others out of turn.
func (inv *inventory) whyInUse(b backlog) string {
	if b.isSubscription() {
		for id, c := range inv.clients {
			if c.ClientID == b.clientID {
				return inv.describeClient(id) + " is connected to Classic; stop it"
			}
		}
		return ""
	}
	matchesQueue := func(d openwire.Destination) bool {
		return d.Kind == openwire.KindQueue && wildcard.Match(d.Name, b.destination.Name)
	}
	for _, c := range inv.consumers {
		if !c.Browser && slices.ContainsFunc(c.Destination.Members(), matchesQueue) {
			return inv.describeClient(c.ConsumerID.ConnectionID) + " consumes it on Classic; stop it"
		}
	}
	return ""
}

// activeSenders returns what may yet add messages to the source.
func (inv *inventory) activeSenders() []string {
	var all []string
	for _, xid := range inv.prepared {
		all = append(all, fmt.Sprintf("%s: this XA branch is prepared on Classic; have its transaction manager finish it", xid))
	}
	for _, p := range inv.producers {
		if !p.Destination.IsZero() && !p.Destination.IsTemporary() {
			all = append(all, fmt.Sprintf("%s: %s has a producer for it on Classic; stop it",
				p.Destination, inv.describeClient(p.ProducerID.ConnectionID)))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (inv *inventory) notes() []string {
	var clients []string
	for id := range inv.clients {
		clients = append(clients, inv.describeClient(id))
	}
	if len(clients) == 0 {
		return inv.caveats
	}
	slices.Sort(clients)
	return append(inv.caveats, "still connected to Classic, and able to send to it: "+strings.Join(firstFew(clients), ", "))
}

func (inv *inventory) describeClient(id openwire.ConnectionID) string {
	c := inv.clients[id]
	switch {
	case c == nil:
		return "connection " + id.String()
	case c.ClientIP == "":
		return "client " + c.ClientID
	}
	return fmt.Sprintf("client %s at %s", c.ClientID, c.ClientIP)
}

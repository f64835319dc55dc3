// Package trouble keeps a record of what went wrong in a broker, for the operator who comes later.
//
// The record is bounded for each kind of trouble, and counts repeats in one entry, so a flood
// neither pushes out the rest nor costs more than a look-up for each event. It is kept in the
// broker's store, and so outlives a restart and a change of leader. Who may read it, and how
// it is shown, is the concern of package admin.
package trouble

import (
	"strings"
	"time"

	"github.com/amqd/amqd/openwire"
)

// A Kind is one sort of trouble, named as its advisory topic is. Its values are stored.
type Kind string

// The kinds.
const (
	SlowConsumer  Kind = "SlowConsumer"
	Expired       Kind = "Expired"
	DeadLettered  Kind = "MessageDLQd"
	Discarded     Kind = "MessageDiscarded"
	Full          Kind = "FULL"
	BridgeDown    Kind = "BridgeDown"
	LeaderChanged Kind = "LeaderChanged"
)

// An Entry is trouble that happened once, or several times alike. It is stored
// and served as JSON, so its names must stay.
type Entry struct {
	// Number rises with each change of the record, so an entry that changes gets a new one.
	Number      uint64 `json:"number"`
	Kind        Kind   `json:"kind"`
	Destination string `json:"destination"`
	Reason      string `json:"reason"`
	// ClientID is a client's, or else the name of a bridge's peer or of the node that leads.
	ClientID string `json:"client_id"`
	User     string `json:"user"`
	Address  string `json:"address"`
	// These say that it also counts what happened to others than those that it names.
	OtherClients      bool `json:"other_clients"`
	OtherDestinations bool `json:"other_destinations"`

	Text  string    `json:"text"` // about the first time
	Count int64     `json:"count"`
	Since time.Time `json:"since"`          // the first time
	Time  time.Time `json:"time"`           // the latest time
	Ended time.Time `json:"ended,omitzero"` // when a slow episode ended, or a bridge was up again
}

// A Client is whom trouble happened to.
type Client struct{ ID, User, Address string }

// An Event is trouble that happens now.
type Event struct {
	Kind        Kind
	Destination openwire.Destination // zero if there is none
	Reason      string
	Client      Client
}

// longestText is in bytes.
const longestText = 300

// Shorten returns as much of a name or a text as an entry keeps.
func Shorten(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), longestText)], ""))
}

func newEntry(e Event, text string, now time.Time) Entry {
	return Entry{
		Kind: e.Kind, Destination: Shorten(e.Destination.String()), Reason: e.Reason,
		ClientID: Shorten(e.Client.ID), User: Shorten(e.Client.User), Address: Shorten(e.Client.Address),
		Text: Shorten(text), Since: now, Time: now,
	}
}

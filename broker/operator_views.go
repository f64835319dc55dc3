package broker

import (
	"time"

	"github.com/amqd/amqd/openwire"
)

// The HTTP API serves these types as they are, so their JSON names must stay.

// ConnectionView is one client.
type ConnectionView struct {
	ID        string    `json:"id"`
	ClientID  string    `json:"client_id"`
	User      string    `json:"user"`
	Address   string    `json:"address"`
	Listener  string    `json:"listener"`
	Since     time.Time `json:"since"`
	Bridge    bool      `json:"bridge"`
	Consumers int       `json:"consumers"`
	Producers int       `json:"producers"`
	// Transactions counts the open ones, and HeldSends the sends that wait for space.
	Transactions int `json:"transactions"`
	HeldSends    int `json:"held_sends"`
}

// ConsumerView is one consumer or browser.
type ConsumerView struct {
	ID           string `json:"id"`
	ConnectionID string `json:"connection_id"`
	ClientID     string `json:"client_id"`
	Address      string `json:"address"`
	Destination  string `json:"destination"`
	Selector     string `json:"selector"`
	Subscription string `json:"subscription"` // if durable
	Browser      bool   `json:"browser"`
	Exclusive    bool   `json:"exclusive"`
	Bridge       bool   `json:"bridge"`
	Prefetch     int    `json:"prefetch"`
	Pending      int64  `json:"pending"`
	InFlight     int64  `json:"in_flight"`
	Dispatched   int64  `json:"dispatched"`
	Acknowledged int64  `json:"acknowledged"`
	Discarded    int64  `json:"discarded"`
	// Slow names the rules that now find it slow: rate, prefetch or ack.
	Slow []string `json:"slow"`
	// Rate is its acknowledgements a second, which the broker leaves for its caller to measure.
	Rate *float64 `json:"rate"`

	Info *openwire.ConsumerInfo `json:"-"`
}

// ProducerView is one open producer.
type ProducerView struct {
	ID           string `json:"id"`
	ConnectionID string `json:"connection_id"`
	ClientID     string `json:"client_id"`
	Destination  string `json:"destination"` // empty if each message names its own
	Blocked      bool   `json:"blocked"`     // a send of its waits for space

	Info *openwire.ProducerInfo `json:"-"`
}

// SubscriptionView is one durable subscription.
type SubscriptionView struct {
	ClientID     string    `json:"client_id"`
	Name         string    `json:"name"`
	Topic        string    `json:"topic"`
	Selector     string    `json:"selector"`
	Active       bool      `json:"active"`
	ConnectionID string    `json:"connection_id"`
	OfflineSince time.Time `json:"offline_since,omitzero"`
	Pending      int64     `json:"pending"`
	InFlight     int64     `json:"in_flight"`
	Enqueued     int64     `json:"enqueued"`
	Dequeued     int64     `json:"dequeued"`
	StoreBytes   int64     `json:"store_bytes"`
}

// JobView is one scheduled message.
type JobView struct {
	ID          string    `json:"id"`
	Destination string    `json:"destination"`
	Due         time.Time `json:"due"`
	Cron        string    `json:"cron"`
	PeriodMs    int64     `json:"period_ms"`
	RepeatsLeft int64     `json:"repeats_left"` // -1 is without end
	Redelivery  bool      `json:"redelivery"`   // the broker's retry of a rejected message

	Position Position `json:"-"`
}

// BranchView is one prepared XA branch.
type BranchView struct {
	// ID is the format, global id and qualifier, the last two in hex. Unlike
	// XID, which is how Classic and its logs show it, it is unique.
	ID           string    `json:"id"`
	XID          string    `json:"xid"`
	Since        time.Time `json:"since"` // its beginning, or the broker's start
	Sends        int       `json:"sends"`
	Acks         int       `json:"acks"`
	Destinations []string  `json:"destinations"`
}

// A SpaceUse is the messages that one thing keeps outside memory.
type SpaceUse struct {
	Kind       string `json:"kind"` // queue, subscription, subscriber, scheduler or transactions
	Name       string `json:"name"`
	Messages   int64  `json:"messages"`
	StoreBytes int64  `json:"store_bytes"`
	SpillBytes int64  `json:"spill_bytes"`
}

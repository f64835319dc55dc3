// Package messagejson is a message as one JSON object: a line of an export, and what
// the HTTP API takes to send or replace one. docs/export.md describes it.
//
// What Write writes, Parse reads as the same message to every consumer. That still holds
// after a tool has read every number as a double and every string as Unicode, as jq and
// JavaScript do. Where a message comes from and goes to is the caller's concern.
package messagejson

import "github.com/amqd/amqd/openwire"

// ContentType is that of JSON Lines.
const ContentType = "application/x-ndjson"

// A Record is a message and its place. It is in a queue unless Subscription or Job is set.
type Record struct {
	// Message has a zero MessageID if the object names no id.
	Message      *openwire.Message
	Position     uint64 // in the backlog that it was exported from, or zero
	Subscription *Subscription
	Job          *Job
}

// A Subscription is a durable one, with all that it takes to create it.
type Subscription struct {
	ClientID string `json:"client_id"`
	Name     string `json:"name"`
	Topic    string `json:"topic"`
	Selector string `json:"selector,omitempty"`
	NoLocal  bool   `json:"no_local,omitempty"`
}

// A Job says when a scheduled message fires next. Its properties say how it repeats.
type Job struct {
	DueMillis   int64
	RepeatsLeft int64 // -1 is without end
	Redelivery  bool  // the broker's retry of a rejected message
}

// kindNames are in the order of openwire's kinds.
var kindNames = []string{"plain", "bytes", "map", "object", "stream", "text", "blob"}

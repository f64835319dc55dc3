package broker

import "errors"

// ReceiptQueue holds a receipt for each Import that its source may offer again.
// As a receipt is a message, it is stored, replicated and backed up with what it covers.
const ReceiptQueue = "amqd.migration"

// ErrImportNeedsStore refuses an Import, after which its source would delete the only stored copy.
var ErrImportNeedsStore = errors.New("this amqd keeps messages in memory only, and would lose them when it stops; start it without --memory")

// An Import is a part of what another broker held. It is taken entirely or not
// at all, and what a receipt covers is not taken a second time.
//
// Messages go where they are told and stay as they are: no routing, scheduling
// or time stamping applies, since the other broker has done all that.
type Import struct {
	// Source names the other broker.
	Source string `json:"source"`

	// At most one of these three is set. The first two are created if need be.
	Destination  string           `json:"destination,omitempty"`
	Subscription *ImportedDurable `json:"subscription,omitempty"`
	Jobs         []ImportedJob    `json:"jobs,omitempty"`

	// Messages are for the queue or subscription, each as openwire.AppendMessage writes it.
	Messages [][]byte `json:"messages,omitempty"`

	// Settled lists receipts to discard, as the source no longer has their messages.
	Settled []string `json:"settled,omitempty"`
	// Finished discards all of the source's receipts.
	Finished bool `json:"finished,omitempty"`
}

// ImportedDurable describes a durable subscription.
type ImportedDurable struct {
	ClientID string `json:"client_id"`
	Name     string `json:"name"`
	Topic    string `json:"topic"`
	Selector string `json:"selector"`
	NoLocal  bool   `json:"no_local"`
}

// ImportedJob is a scheduled message. Its properties give its scheduledJobId, and how it repeats.
type ImportedJob struct {
	Message     []byte `json:"message"`
	DueMillis   int64  `json:"due_ms"`
	RepeatsLeft int64  `json:"repeats_left"`
}

// Imported is the outcome of an Import.
type Imported struct {
	Taken    int    `json:"taken"`
	Repeated int    `json:"repeated"` // left out, as a receipt covers them
	Receipt  string `json:"receipt"`  // for those taken, if any
}

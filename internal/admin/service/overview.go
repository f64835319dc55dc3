package service

import (
	"fmt"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// Overview is the whole node at one moment.
type Overview struct {
	Name        string       `json:"name"`
	Version     string       `json:"version"`
	Started     time.Time    `json:"started"`
	Active      bool         `json:"active"`
	Replication *Replication `json:"replication"`
	*Totals                  // nil unless Active
}

// Totals sums up an active broker. The counters include deleted destinations,
// and leave out advisory topics.
type Totals struct {
	ID            string            `json:"id"`
	Listeners     map[string]string `json:"listeners"`
	Problems      []string          `json:"problems"`
	Queues        int               `json:"queues"`
	Topics        int               `json:"topics"`
	Connections   int               `json:"connections"`
	Consumers     int               `json:"consumers"`
	SlowConsumers int               `json:"slow_consumers"`
	Producers     int               `json:"producers"`
	HeldSends     int               `json:"held_sends"`
	Branches      int               `json:"branches"`
	Jobs          int64             `json:"jobs"`
	Messages      int64             `json:"messages"` // in queues
	DeadLetters   int64             `json:"dead_letters"`
	Damaged       int64             `json:"damaged_messages"`
	Enqueued      int64             `json:"enqueued"`
	Dequeued      int64             `json:"dequeued"`
	InMemory      bool              `json:"in_memory"` // it has no store
	Memory        Usage             `json:"memory"`
	Store         Usage             `json:"store"`
	Spill         Usage             `json:"spill"`
	DiskBytes     int64             `json:"disk_bytes"` // of the store's files, garbage included
	DiskFreeBytes int64             `json:"disk_free_bytes"`
}

// Usage is bytes of messages against a limit, of which zero is none.
type Usage struct {
	Bytes int64 `json:"bytes"`
	Limit int64 `json:"limit"`
}

// Ratio returns the share of the limit that is used.
func (u Usage) Ratio() float64 {
	if u.Limit <= 0 {
		return 0
	}
	return float64(u.Bytes) / float64(u.Limit)
}

// Overview describes the node, with or without an active broker.
func (n *Node) Overview() Overview {
	o := Overview{Name: n.Name, Version: n.Version, Started: n.Started}
	if n.Replication != nil {
		o.Replication = new(n.Replication())
	}
	if inst := n.instance.Load(); inst != nil {
		o.Active, o.Totals = true, inst.Totals(inst.Stats())
	}
	return o
}

// Totals sums up the broker, given its Stats.
func (inst *Instance) Totals(stats []broker.DestinationStats) *Totals {
	sum := &Totals{
		ID:        string(inst.Broker.ID()),
		Listeners: inst.Listeners(),
		Problems:  inst.Problems(),
		Branches:  len(inst.Broker.Prepared()),
		Jobs:      inst.JobCount(),
	}
	sum.InMemory = inst.Store == nil
	sum.Memory, sum.Store, sum.Spill = inst.usage()
	for i := range stats {
		s := &stats[i]
		switch {
		case openwire.IsAdvisory(s.Destination):
			continue
		case s.Destination.IsTopic():
			sum.Topics++
		default:
			sum.Queues++
			sum.Messages += s.Size
			if s.Size > 0 && inst.TakesDeadLetters(s.Destination) {
				sum.DeadLetters += s.Size
			}
		}
	}
	counters := inst.Broker.Totals()
	sum.Enqueued, sum.Dequeued = counters.Enqueued, counters.Dequeued
	for _, d := range inst.op.Damage() {
		sum.Damaged += d.Messages
	}
	for _, c := range inst.Connections() {
		sum.Connections++
		sum.Consumers += c.Consumers
		sum.Producers += c.Producers
		sum.HeldSends += c.HeldSends
	}
	slow := map[openwire.ConsumerID]bool{} // one may have several episodes
	for _, e := range inst.Broker.SlowEpisodes() {
		slow[e.ConsumerID] = true
	}
	sum.SlowConsumers = len(slow)
	if inst.Store != nil {
		sum.DiskBytes = inst.Store.DiskUsage()
		sum.DiskFreeBytes, _, _ = inst.Store.FreeSpace() // some disks cannot say
	}
	return sum
}

func (inst *Instance) usage() (memory, store, spill Usage) {
	used, limits := inst.Broker.Gauges()
	return Usage{used.Memory, limits.Memory}, Usage{used.Store, limits.Store}, Usage{used.Spill, limits.Spill}
}

// Problems lists what keeps the whole broker from taking messages, and any damage to its files.
func (inst *Instance) Problems() []string {
	problems := []string{}
	if err := inst.Broker.Err(); err != nil {
		problems = append(problems, err.Error())
	}
	memory, store, spill := inst.usage()
	if inst.Store != nil {
		if err := inst.Store.Full(); err != nil {
			problems = append(problems, err.Error())
			store, spill = Usage{}, Usage{} // their limits are the disk's
		}
	}
	for i, u := range []Usage{memory, store, spill} {
		if u.Ratio() >= 1 {
			problems = append(problems, fmt.Sprintf("the %s limit is reached", [...]string{"memory", "store", "spill"}[i]))
		}
	}
	return append(problems, inst.damage()...)
}

func (inst *Instance) damage() (problems []string) {
	if inst.Store != nil {
		for _, err := range inst.Store.Damage() {
			problems = append(problems, err.Error())
		}
	}
	for _, d := range inst.op.Damage() {
		if d.Messages > 0 {
			problems = append(problems, fmt.Sprintf("%s %q has damaged messages, which are set aside: %d",
				d.Kind, d.Name, d.Messages))
		}
		if d.Stalled {
			problems = append(problems, fmt.Sprintf("%s %q has stopped at messages that cannot be read from disk", d.Kind, d.Name))
		}
	}
	return problems
}

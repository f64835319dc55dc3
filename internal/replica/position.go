package replica

import (
	"cmp"
	"strconv"
)

// A logPosition is where a node's log ends. Of several nodes, the one with the
// latest has every confirmed entry that any of them has.
type logPosition struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

func (c *core) logged() logPosition {
	stats := c.raft.Stats() // the only way to the last entry's term, short of reading it
	at := func(name string) logPosition {
		term, _ := strconv.ParseUint(stats[name+"_term"], 10, 64)
		index, _ := strconv.ParseUint(stats[name+"_index"], 10, 64)
		return logPosition{term, index}
	}
	return later(at("last_log"), at("last_snapshot"))
}

func later(p, q logPosition) logPosition {
	if cmp.Or(cmp.Compare(p.Term, q.Term), cmp.Compare(p.Index, q.Index)) < 0 {
		return q
	}
	return p
}

// behind counts the entries that p lacks of the latest log: at least one, even
// if it is longer, unless it is that log.
func (p logPosition) behind(latest logPosition) uint64 {
	if p == latest {
		return 0
	}
	return max(latest.Index, p.Index+1) - p.Index
}

package replica

import (
	"sync/atomic"

	"github.com/amqd/amqd/internal/store"
)

// formats finds the latest format that every member reads, so that a leader
// writes nothing that would stop a node which is yet to be upgraded.
type formats struct {
	reported map[string]store.Format // by member's disk; a node that is down keeps its last
	lowest   atomic.Int64
}

// note is called by one goroutine, after each survey.
func (f *formats) note(v *surveyResult) {
	if f.reported == nil {
		f.reported = map[string]store.Format{}
	}
	lowest := store.LatestFormat
	for _, m := range v.own.Members {
		if r := v.of(m); r != nil {
			f.reported[m.Disk] = r.Format
		}
		lowest = min(lowest, f.reported[m.Disk])
	}
	if len(v.own.Members) > 0 {
		f.lowest.Store(int64(lowest))
	}
}

func (f *formats) common() store.Format { return max(store.Format(f.lowest.Load()), store.FormatFirst) }

package replica

import (
	"errors"
	"testing"

	"github.com/amqd/amqd/internal/store"
)

func TestLeaderWritesOnlyWhatEveryMemberReads(t *testing.T) {
	all := members{{ID: "a", Disk: "1"}, {ID: "b", Disk: "2"}}
	own := &report{ID: "a", Disk: "1", Members: all, Format: store.LatestFormat}
	down := probeResult{err: errors.New("no answer")}
	var f formats
	for _, step := range []struct {
		name string
		b    probeResult
		want store.Format
	}{
		{"never seen", down, store.FormatFirst},
		{"of the first release", probeResult{answer: &report{ID: "b", Disk: "2"}}, store.FormatFirst},
		{"upgraded", probeResult{answer: &report{ID: "b", Disk: "2", Format: store.LatestFormat}}, store.LatestFormat},
		{"down since", down, store.LatestFormat},
	} {
		f.note(&surveyResult{own: own, probes: map[string]probeResult{"a": {answer: own}, "b": step.b}})
		if got := f.common(); got != step.want {
			t.Errorf("with the other node %s, the format is %d, want %d", step.name, got, step.want)
		}
	}
}

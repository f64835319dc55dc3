package store

import (
	"bytes"
	"testing"
	"testing/synctest"

	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

func TestFormatRisesWithTheFirstMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := storetest.NewDisk()
		s := open(t, small(disk))
		wantFormat := func(want Format) {
			t.Helper()
			if got := string(storetest.Contents(t, disk, disk.PathJoin(testDir, formatFile))); got != want.line() {
				t.Errorf("the directory says %q, want format %d", got, want)
			}
		}
		putQueues(t, s, "from", "to")
		m, from := message(1, 5000), Ref{Queue: 1, Sequence: 1, Size: 5000, Body: 1}
		do(t, s, func(b *Batch) { b.Add(m, from) })
		wantFormat(FormatFirst)

		before, moved := s.Bytes(), *m
		moved.Destination = openwire.Queue("to")
		do(t, s, func(b *Batch) {
			b.Remove(from)
			b.Move(1, &moved, Ref{Queue: 2, Sequence: 2, Size: 5000, Body: 1})
		})
		wantFormat(FormatMoves)
		got := scan(t, s, whole(2))[0].Message
		if got.Destination != moved.Destination || !bytes.Equal(got.Content, m.Content) || s.Bytes() != before {
			t.Errorf("it is in %s with %d bytes, and the store went from %d to %d", got.Destination, len(got.Content), before, s.Bytes())
		}
	})
}

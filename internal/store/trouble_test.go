package store

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTroubleIsKeptOnAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, opts := cramped()
		s := open(t, opts)
		putQueues(t, s, "q")
		fill(t, s, 1, 1, 200)
		fillDisk := func(name string) {
			time.Sleep(2 * spaceCheckInterval)
			free, _, err := s.FreeSpace()
			check(t, err)
			writeFile(t, disk, name, strings.Repeat("x", int(free)))
			s.CheckSpace()
			time.Sleep(2 * spaceCheckInterval)
		}

		fillDisk("hog")
		var last []byte
		for n := range 5000 { // twice the ballast in all
			if !s.HasRoomForTrouble() || !errors.Is(s.Full(), ErrDiskFull) {
				t.Fatalf("write %d: room is %v, and Full gives %v", n, s.HasRoomForTrouble(), s.Full())
			}
			last = fmt.Appendf(nil, "%400d", n)
			do(t, s, func(b *Batch) { b.PutTrouble(uint64(n%2), last) })
			time.Sleep(time.Second)
		}
		check(t, s.Close())
		s = open(t, opts)
		entries, err := s.Trouble()
		check(t, err)
		if len(entries) != 2 || !bytes.Equal(entries[1], last) || s.Format() != FormatMoves {
			t.Fatalf("got %d entries in format %d", len(entries), s.Format())
		}
		drain(t, s, 1, 1, 199, nil)

		fillDisk("second hog") // which takes what the ballast gave
		if s.HasRoomForTrouble() {
			t.Error("it would write to a disk with no byte left")
		}
	})
}

package store

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/store/storetest"
)

var damagePlaces = flag.Int("damage.places", 1, "at how many places the sweep flips a bit in each file, and cuts it; make damage-sweep tries many")

// A place is where a message should be found.
type place struct {
	queue    QueueID
	sequence uint64
}

// sweepSize mixes messages that lie in tables with those that go to blob files.
func sweepSize(sequence uint64) int { return []int{20, 400, 3000}[sequence%3] }

// sweptStores returns a killed and a stopped store that hold the same messages: in
// two queues and shared by both, in tables and in the log, with gaps where some were consumed.
func sweptStores(t *testing.T) (disks map[string]*storetest.Disk, want map[place]bool) {
	disk, want := storetest.NewDisk(), map[place]bool{}
	s := open(t, Options{Dir: testDir, FS: disk, MemTableBytes: 1 << 20})
	putQueues(t, s, "orders", "invoices")
	refs := func(n uint64) []Ref {
		if n%5 != 0 {
			return []Ref{plainRef(QueueID(1+n%2), n)}
		}
		a, b := plainRef(1, n), plainRef(2, n)
		a.Body, b.Body = BodyID(n), BodyID(n)
		return []Ref{a, b}
	}
	for n := uint64(1); n <= 60; n++ {
		do(t, s, func(b *Batch) {
			b.Add(message(n, sweepSize(n)), refs(n)...)
			for _, r := range refs(n) {
				want[place{r.Queue, n}] = true
			}
			if n > 25 && n%4 == 0 {
				consumed := refs(n - 25)[0]
				b.Remove(consumed)
				delete(want, place{consumed.Queue, consumed.Sequence})
			}
		})
		if n == 40 {
			check(t, s.Flush())
		}
	}
	disks = map[string]*storetest.Disk{"killed": killed(t, disk)}
	check(t, s.Close())
	disks["stopped"] = killed(t, disk)
	return disks, want
}

// injuries returns ways to damage a file, by name.
func injuries(t *testing.T, path, text string) map[string]func(*storetest.Disk) {
	all := map[string]func(*storetest.Disk){"delete": func(disk *storetest.Disk) { removeAll(t, disk, path) }}
	used := len(strings.TrimRight(text, "\x00")) // a log ends in zeros
	for i := range min(*damagePlaces, used) {
		at := (2*i + 1) * used / (2 * min(*damagePlaces, used))
		all[fmt.Sprint("cut at ", at)] = func(disk *storetest.Disk) { writeFile(t, disk, path, text[:at]) }
		for _, at := range []int{at, max(used-1-(i+10)%used, 0)} { // footers and last records are special
			all[fmt.Sprint("flip at ", at)] = func(disk *storetest.Disk) { check(t, disk.Corrupt(path, int64(at))) }
		}
	}
	if used > 0 && *damagePlaces > 1 {
		all["cut at 0"] = func(disk *storetest.Disk) { writeFile(t, disk, path, "") }
	}
	return all
}

// readPlaces opens a store as a broker does, and returns its messages and the damage that it reported.
func readPlaces(t *testing.T, disk *storetest.Disk) (got map[place]bool, refusal, damage error) {
	s, err := Open(small(disk))
	if err != nil {
		return nil, err, nil
	}
	defer s.Close()
	state, err := s.Recover()
	if err != nil {
		return nil, err, nil
	}
	got = map[place]bool{}
	for _, q := range state.Queues {
		var read int64
		err := s.Scan(whole(q.ID), func(item Item) bool {
			n := item.Ref.Sequence
			if !bytes.Equal(item.Message.Content, message(n, sweepSize(n)).Content) {
				t.Errorf("message %d was read with a wrong body", n)
			}
			got[place{q.ID, n}] = true
			read++
			return true
		})
		if err == nil && read != q.Counts[4] {
			t.Errorf("%s counts %d messages and has %d", q.describe(), q.Counts[4], read)
		}
		damage = errors.Join(damage, err)
	}
	return got, nil, damage
}

func TestDamageToAnyFileIsHarmlessOrReported(t *testing.T) {
	disks, want := sweptStores(t)
	for state, sound := range disks {
		files := allFiles(t, sound, testDir)
		for _, path := range slices.Sorted(maps.Keys(files)) {
			for how, injure := range injuries(t, path, files[path]) {
				t.Run(fmt.Sprintf("%s/%s/%s", state, sound.PathBase(path), how), func(t *testing.T) {
					disk := killed(t, sound)
					injure(disk)
					checkOutcome(t, disk, want, path, files[path])
				})
			}
		}
	}
}

// checkOutcome requires whole data, or a report and then the choice between repairing the file and accepting the loss.
func checkOutcome(t *testing.T, disk *storetest.Disk, want map[place]bool, path, original string) {
	before := allFiles(t, disk, testDir)
	verified, verifyErr := Verify(t.Context(), small(disk))
	if !maps.Equal(before, allFiles(t, disk, testDir)) {
		t.Error("Verify changed the directory")
	}
	accepted := killed(t, disk)
	got, refusal, damage := readPlaces(t, disk)
	if refusal == nil && damage == nil {
		if !maps.Equal(got, want) {
			t.Fatalf("%d of %d messages were read, and nothing was reported", len(got), len(want))
		}
		return
	}
	if verifyErr == nil && verified.Sound() {
		t.Errorf("Verify found nothing, but the store reported: %v", errors.Join(refusal, damage))
	}

	writeFile(t, disk, path, original)
	if got, refusal, damage := readPlaces(t, disk); !maps.Equal(got, want) {
		t.Errorf("with the file repaired, %d of %d messages were read: %v", len(got), len(want), errors.Join(refusal, damage))
	}
	if disk.PathBase(path) == formatFile {
		return // its error says how to write it again
	}
	wantDamage(t, errors.Join(refusal, damage))
	check(t, verifyErr)
	checkAccepted(t, accepted, got, want, path)
}

func checkAccepted(t *testing.T, disk *storetest.Disk, readable, want map[place]bool, path string) {
	report, _, err := AcceptLoss(t.Context(), small(disk))
	check(t, err)
	after, err := Verify(t.Context(), small(disk))
	check(t, err)
	got, refusal, damage := readPlaces(t, disk)
	check(t, errors.Join(refusal, damage))
	if !after.Sound() || int(report.Messages) != len(got) || report.Sound() && !maps.Equal(got, want) {
		t.Errorf("%d of %d messages are left; the report was %+v, and is now %+v", len(got), len(want), report, after)
	}
	for p := range readable {
		if !got[p] {
			t.Errorf("message %d of queue %d could be read, and was given up", p.sequence, p.queue)
		}
	}
	if len(got) == 0 && !strings.Contains(path, manifestPrefix) {
		t.Errorf("everything was given up: %+v", report)
	}
}

package store

import (
	"archive/tar"
	"bytes"
	"testing"

	"github.com/amqd/amqd/internal/store/storetest"
)

func checkpointTar(t *testing.T, s *Store) []byte {
	t.Helper()
	c, err := s.Checkpoint()
	check(t, err)
	var archive bytes.Buffer
	check(t, c.Verify(t.Context()))
	check(t, c.WriteTar(&archive))
	if int64(archive.Len()) != c.Size() {
		t.Fatalf("the archive has %d bytes, and Size says %d", archive.Len(), c.Size())
	}
	check(t, c.Close())
	return archive.Bytes()
}

func TestPowerCutDuringInstallLeavesTheOldStoreOrTheNew(t *testing.T) {
	withMessages := func(count uint64) (*Store, *storetest.Disk) {
		disk := storetest.NewDisk()
		s := open(t, small(disk))
		putQueues(t, s, "q")
		fill(t, s, 1, 1, count)
		return s, disk
	}
	source, _ := withMessages(2)
	archive := checkpointTar(t, source)
	old, original := withMessages(1)
	check(t, old.Close())

	for step, failed := 0, true; failed; step++ {
		disk := original.LosePower(0)
		disk.FailFrom(step)
		err := Receive(small(disk), bytes.NewReader(archive))
		if err == nil {
			err = Install(small(disk))
		}
		failed = disk.Failed()
		after := small(disk.LosePower(uint64(step)))
		check(t, ResumeInstall(after))
		s, openErr := OpenReplica(after)
		check(t, openErr)
		if n := len(scan(t, s, whole(1))); n != 2 && (n != 1 || err == nil) {
			t.Fatalf("step %d: the store has %d messages, after the error %v", step, n, err)
		}
		check(t, s.Close())
	}
}

func TestReceiveTakesOnlyTheFilesOfAStore(t *testing.T) {
	for name, mention := range map[string]string{
		"store/../NODE": "no file of a store",
		"store/..":      "no file of a store",
		"/store/a":      "no file of a store",
		"FORMAT":        "use the version of amqd that made it",
	} {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		check(t, w.WriteHeader(&tar.Header{Name: name}))
		check(t, w.Close())
		wantMention(t, Receive(small(storetest.NewDisk()), &archive), mention)
	}
}

package engine

import (
	"bytes"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/store/storetest"
)

func TestFailedCheckpointLeavesTheDatabaseInService(t *testing.T) {
	disk := storetest.NewDisk()
	check(t, disk.MkdirAll("data", 0o700))
	db := New(Options{FS: disk, Dir: "data", Folder: "store", Logger: logrus.New(), InlineKeysEnd: 'a'})
	defer db.Close()
	check(t, db.Open())
	large := bytes.Repeat([]byte("x"), separateBytes) // so that there is a blob file to link too
	check(t, db.Pebble().Set([]byte("before"), large, pebble.Sync))
	check(t, db.Flush())
	failures := 0
	for step := 3; step < 40; step++ { // the first steps sync the database's own log
		disk.FailOnly(disk.Steps() + step)
		if err := db.link("data/checkpoints/c"); err != nil {
			failures++
		}
		disk.Heal()
		check(t, disk.RemoveAll("data/checkpoints/c"))
	}
	if failures < 10 {
		t.Errorf("only %d checkpoints failed", failures)
	}
	check(t, db.Pebble().Set([]byte("after"), large, pebble.Sync))
	for _, key := range []string{"before", "after"} {
		if value, err := db.Get([]byte(key)); err != nil || !bytes.Equal(value, large) {
			t.Errorf("%q has %d bytes, with the error %v", key, len(value), err)
		}
	}
}

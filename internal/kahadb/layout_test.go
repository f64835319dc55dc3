package kahadb

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	k "github.com/amqd/amqd/internal/kahadb/kahadbtest"
)

func TestWhatADirectoryMayBe(t *testing.T) {
	for _, c := range []struct{ files, from, want string }{
		{"", "", "error: holds no KahaDB store"},
		{"", "absent", "error: there is no directory"},
		{"db-1.log", "db-1.log", "error: is a file"},
		{"notes.txt amqd/000004.log localhost/tmp_storage/db-1.log", "", "error: holds no KahaDB store"},
		{"leveldb/0000000000000000.log localhost/scheduler/db-1.log", "", "error: leveldb is a LevelDB store"},
		{"derbydb/service.properties", "", "error: derbydb belongs to a JDBC store"},
		{"journal/activemq-data-1.amq", "", "error: Artemis"},
		{"db.data", "", "error: index without its journal"},
		{"kahadb/db-1.log kahadb.old/db-1.log", "", "error: several stores"},
		{"kahadb/db-1.log a/scheduler/db-1.log b/scheduler/db-1.log", "", "error: several schedulers"},
		{"txStore/db-1.log #210/db-1.log", "#210", "error: one part of an mKahaDB"},
		{"db-1.log txStore/db-1.log #210/db-1.log", "", "error: both a KahaDB and an mKahaDB"},
		{"db-1.log amqd/copy/db-1.log", "", "line: orders: a"},
		{"#210/db-1.log", "", "error: whose folder txStore is not under"},
		{"localhost/scheduler/db-1.log", "", "loss: has only the scheduler's jobs"},
		{"kahadb/db-1.log localhost/scheduler/scheduleDB.data", "kahadb", "note: scheduled jobs are kept in"},
		{"data/localhost/KahaDB/db-1.log data/localhost/KahaDB/data-archive/db-1.log", "", "line: orders: a"},
		{"localhost/scheduler/db-1.log", "localhost/scheduler/", "note: scheduleDB.data is missing"},
	} {
		dir := t.TempDir()
		for name := range strings.FieldsSeq(c.files) {
			k.WriteFile(t, filepath.Join(dir, name), k.File(true, send(orders, "a")))
		}
		r, err := read(t, dir+"/"+c.from, Options{}, bodyOf)
		got := map[string][]string{"line": r.lines, "loss": r.losses, "note": r.notes}
		if err != nil {
			got["error"] = []string{err.Error()}
		}
		kind, part, _ := strings.Cut(c.want, ": ")
		if !strings.Contains(strings.Join(got[kind], "\n"), part) || kind != "loss" && r.losses != nil {
			t.Errorf("%q from %q: got %q, want %s", c.files, c.from, got, c.want)
		}
	}
}

func TestLinksAreFollowedOnce(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	k.Write(t, elsewhere, 1, send(orders, "a"))
	if err := errors.Join(os.Symlink(elsewhere, dir+"/kahadb"), os.Symlink(elsewhere, dir+"/same"), os.Symlink(dir, dir+"/loop")); err != nil {
		t.Fatal(err)
	}
	wantLines(t, mustRead(t, dir).lines, "orders: a")
}

func TestABrokerWithoutALockIsNoticed(t *testing.T) {
	dir := t.TempDir()
	k.Write(t, dir, 1, send(orders, "a"))
	d, err := Open(t.Context(), dir, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	k.WriteFile(t, filepath.Join(dir, "amqd", "LOCK"), nil) // amqd's store may be in KahaDB's folder
	if err := d.Unchanged(); err != nil {
		t.Fatal(err)
	}
	k.Write(t, dir, 1, send(orders, "a"), k.Start())
	if err := d.Unchanged(); !errors.Is(err, ErrInUse) {
		t.Errorf("got %v", err)
	}
}

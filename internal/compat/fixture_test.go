package compat_test

import (
	"archive/zip"
	"errors"
	"flag"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

var fixtureName = flag.String("fixture", "", "write this build's stored data to testdata/stored/NAME")

// writeFixture stores the workload in each form that a later release may meet, with what this one finds there.
func writeFixture(t *testing.T, fixture string) {
	check(t, os.MkdirAll(filepath.Dir(fixture), 0o777))
	if err := os.Mkdir(fixture, 0o777); err != nil {
		t.Fatalf("%v; a release's data is never replaced, so choose another name", err)
	}
	writeSingle(t, fixture)
	t.Run("group", func(t *testing.T) { writeGroup(t, fixture) })

	save := func(name, text string) { check(t, os.WriteFile(filepath.Join(fixture, name), []byte(text), 0o666)) }
	crashed := filepath.Join(fixture, "crashed.zip")
	save("single.txt", open(t, unpack(t, crashed)))
	save("later.txt", openLater(t, crashed))
	save("group.txt", open(t, detach(t, unpack(t, filepath.Join(fixture, "group.zip")), "a")))
}

func writeSingle(t *testing.T, fixture string) {
	config := workloadConfig
	config.Data = t.TempDir()
	n := start(t, config)
	settle(n)
	check(t, n.Close())

	n = start(t, config)
	interrupt(n)
	awaitRest()
	pack(t, config.Data, filepath.Join(fixture, "crashed.zip"))
	check(t, os.WriteFile(filepath.Join(fixture, "backup.tar.gz"), must(n.get("/api/v1/backup"))(t), 0o666))

	stopped := unpack(t, filepath.Join(fixture, "crashed.zip"))
	stopWhileDropping(t, stopped)
	pack(t, stopped, filepath.Join(fixture, "stopped.zip"))
}

// writeGroup stops one follower cleanly, and copies the others as they run, when the workload is only in their logs.
// One node brings a message of its own, so that each log begins with a snapshot, as that of any old group does.
func writeGroup(t *testing.T, fixture string) {
	reserveGroupPorts(t)
	dir := t.TempDir()
	founder := start(t, amqd.Config{Data: filepath.Join(dir, "a")})
	workload{founder, founder.dial("")}.send(openwire.Queue("founded"), client.NewText("older than the group"))
	check(t, founder.Close())

	group := startGroup(t, workloadConfig, dir)
	var leader node
	eventually(t, func() (err error) {
		leader, err = leaderOf(group)
		return err
	})
	const enoughForPieces = 2 << 20 // of a log entry
	workload{leader, leader.dial("")}.send(openwire.Queue("large"), client.NewBytes(make([]byte, enoughForPieces)))
	settle(leader)
	interrupt(leader)
	awaitRest()
	for _, n := range group {
		if n != leader {
			check(t, n.Close())
			break
		}
	}
	pack(t, dir, filepath.Join(fixture, "group.zip"))
}

// awaitRest lets lazy commits and followers finish, so that a copy of the files is what a crash would leave.
func awaitRest() { time.Sleep(2 * time.Second) }

// stopWhileDropping leaves a deleted queue that has yet to release a body that others share, and one that has yet to enter history.
// A broker is in that state too briefly for a client to stop it there.
func stopWhileDropping(t *testing.T, dir string) {
	s := must(store.Open(store.Options{Dir: dir}))(t)
	state := must(s.Recover())(t)
	var shared store.Ref
	for _, q := range state.Queues {
		if q.Destination.Name == "shared.a" {
			check(t, s.Scan(store.Range{Queue: q.ID, Priorities: store.AllPriorities, UpTo: math.MaxInt64}, func(it store.Item) bool {
				shared = it.Ref
				return false
			}))
		}
	}
	var batch store.Batch
	shared.Queue = store.QueueID(state.LastSequence + 1)
	batch.PutQueue(store.Queue{ID: shared.Queue, Destination: openwire.Queue("dropped")})
	for shared.Sequence = 1; shared.Sequence <= 1000; shared.Sequence++ {
		batch.Link(shared.Body, shared)
	}
	batch.DropQueue(shared.Queue)
	batch.PutQueue(store.Queue{ID: shared.Queue + 1, Kind: store.KindDeleted, Destination: openwire.Queue("kept.dropped"), OfflineSince: 1})
	s.Commit(&batch, nil)
	check(t, s.Close())
}

func pack(t *testing.T, dir, path string) {
	f := must(os.Create(path))(t)
	archive := zip.NewWriter(f)
	check(t, errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), f.Close()))
}

// open returns the transcript of a single broker's directory.
func open(t *testing.T, dir string) string {
	n := start(t, amqd.Config{Data: dir})
	text := must(look(n))(t) + use(n)
	check(t, n.Close())
	return text
}

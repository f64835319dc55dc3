package compat_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/replica"
	"github.com/amqd/amqd/internal/store"
)

const fixtures = "testdata/stored"

func TestStoredDataOpensWhole(t *testing.T) {
	if *fixtureName != "" {
		t.Run("write", func(t *testing.T) { writeFixture(t, filepath.Join(fixtures, *fixtureName)) })
	}
	all := must(os.ReadDir(fixtures))(t)
	if len(all) == 0 {
		t.Fatalf("%s is empty", fixtures)
	}
	for _, entry := range all {
		file := func(name string) string { return filepath.Join(fixtures, entry.Name(), name) }
		run := func(name, transcript string, test func(t *testing.T, want string) string) {
			t.Run(entry.Name()+"/"+name, func(t *testing.T) {
				t.Parallel()
				want := string(must(os.ReadFile(file(transcript)))(t))
				compare(t, file(transcript), test(t, want), want)
			})
		}
		for _, name := range []string{"crashed", "stopped"} {
			run(name, "single.txt", func(t *testing.T, _ string) string { return open(t, verified(t, unpack(t, file(name+".zip")))) })
		}
		run("backup", "single.txt", func(t *testing.T, _ string) string { return open(t, verified(t, restore(t, file("backup.tar.gz")))) })
		run("later", "later.txt", func(t *testing.T, _ string) string { return openLater(t, file("crashed.zip")) })
		for id := range groupPeers {
			run("node "+id, "group.txt", func(t *testing.T, _ string) string { return open(t, detach(t, unpack(t, file("group.zip")), id)) })
		}
		t.Run(entry.Name()+"/group", func(t *testing.T) {
			t.Parallel()
			got := lookAtGroup(t, unpack(t, file("group.zip")))
			want, _, _ := strings.Cut(string(must(os.ReadFile(file("group.txt")))(t)), useHeading)
			compare(t, file("group.txt"), got, want)
		})
	}
}

func TestStoredTroubleIsRead(t *testing.T) {
	t.Parallel()
	n := start(t, amqd.Config{Data: restore(t, filepath.Join(fixtures, "format-2", "backup.tar.gz"))})
	entries := must(n.list("trouble"))(t)
	if !slices.ContainsFunc(entries, func(e map[string]any) bool {
		return e["kind"] == "MessageDLQd" && e["reason"] == "rejected" && e["user"] == user && e["count"] != 0.0 && e["client_id"] != ""
	}) {
		t.Errorf("the workload's dead letter is not among %v", entries)
	}
}

func compare(t *testing.T, file, got, want string) {
	t.Helper()
	found, stored := strings.Split(got+"(the end)", "\n"), strings.Split(want+"(the end)", "\n")
	for i := range min(len(found), len(stored)) {
		if found[i] != stored[i] {
			t.Fatalf("%s:%d: this build finds\n%s\nwhere the one that stored it found\n%s", file, i+1, found[i], stored[i])
		}
	}
}

// verified returns a data directory in which amqd verify finds messages and no damage.
func verified(t *testing.T, dir string) string {
	if report := must(store.Verify(t.Context(), store.Options{Dir: dir}))(t); !report.Sound() || report.Messages == 0 {
		t.Fatalf("the report on %s is %+v", dir, report)
	}
	return dir
}

func restore(t *testing.T, backup string) string {
	f, dir := must(os.Open(backup))(t), t.TempDir()
	defer f.Close()
	check(t, store.Restore(t.Context(), store.Options{Dir: dir}, f))
	return dir
}

// detach makes a single broker's directory of one node's, so that what it holds shows whether or not it would lead.
func detach(t *testing.T, group, id string) string {
	dir := verified(t, filepath.Join(group, id))
	consent := func([]string) error { return nil } // the transcript shows whatever the node lacks
	if lost := must(replica.Detach(store.Options{Dir: dir}, consent))(t); lost != "" {
		t.Fatalf("node %s has lost %s", id, lost)
	}
	return dir
}

// lookAtGroup changes nothing, so that it can start again if a busy machine causes an election.
func lookAtGroup(t *testing.T, dir string) (text string) {
	reserveGroupPorts(t)
	group := startGroup(t, amqd.Config{}, dir)
	eventually(t, func() error {
		leader, err := leaderOf(group)
		if err == nil {
			text, err = look(leader)
		}
		return err
	})
	for _, n := range group {
		check(t, n.Err())
	}
	return text
}

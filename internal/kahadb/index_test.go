package kahadb

import (
	"archive/zip"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	k "github.com/amqd/amqd/internal/kahadb/kahadbtest"
	"github.com/amqd/amqd/openwire"
)

const mainStore = "mkahadb/#210"

// A sample is a copy of what Classic 5.18.3 left in DirectoryTest's round with several stores, which
// -Dinterop.keep=true keeps. Some of its journal files have been deleted, and others compacted.
type sample struct {
	testing.TB
	dir string
}

func newSample(tb testing.TB) sample {
	s := sample{tb, tb.TempDir()}
	archive, err := zip.OpenReader("testdata/classic-5.18.zip")
	s.check(err)
	defer archive.Close()
	s.check(os.CopyFS(s.dir, archive))
	return s
}

func (s sample) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s sample) path(parts ...string) string { return filepath.Join(s.dir, filepath.Join(parts...)) }

func (s sample) load(parts ...string) []byte {
	data, err := os.ReadFile(s.path(parts...))
	s.check(err)
	return data
}

// read gives each message as its id and a sum of all that it has.
func (s sample) read(opts Options) reading {
	s.Helper()
	r, err := read(s, s.dir, opts, func(m *openwire.Message) string {
		encoded, err := openwire.AppendMessage(nil, m)
		s.check(err)
		return fmt.Sprintf("%s/%x", m.MessageID, keyOf(encoded))
	})
	s.check(err)
	return r
}

// messages returns each message of each line, with the line's name.
func (r reading) messages() map[[2]string]bool {
	all := map[[2]string]bool{}
	for _, line := range r.lines {
		name, list, _ := strings.Cut(line, ": ")
		for m := range strings.FieldsSeq(list) {
			all[[2]string{name, m}] = true
		}
	}
	return all
}

func TestARealDirectory(t *testing.T) {
	got := newSample(t).read(Options{})
	counts := map[string]int{}
	for m := range got.messages() {
		kind, _, _ := strings.Cut(m[0], " ")
		counts[kind]++
	}
	want := map[string]int{ // which Classic itself then delivered
		"Consumer.A.VirtualTopic.news": 36, "busy": 2, "grüße.😀": 9, "orders": 4, "ranked": 1, "slow": 12,
		"ann": 38, "bob": 2, "cé:d": 1, "branch": 18, "job": 9,
	}
	if !maps.Equal(counts, want) || got.losses != nil || got.notes != nil {
		t.Errorf("got %#v, with %q and %q", counts, got.losses, got.notes)
	}
}

func TestTheRedoFileCompletesTheLastWrite(t *testing.T) {
	s := newSample(t)
	want := s.read(Options{})
	f, err := openPageFile(s.path(mainStore, storeIndexName))
	s.check(err)
	f.close()
	index := s.load(mainStore, storeIndexName)
	for page := range f.redone {
		clear(index[fileHeaderSize+page*f.pageSize:][:f.pageSize])
	}
	k.WriteFile(t, s.path(mainStore, storeIndexName), index)
	got := s.read(Options{})
	wantLines(t, got.lines, want.lines...)
	wantLines(t, got.notes)

	s.check(os.Remove(s.path(mainStore, "db.redo")))
	wantMentions(t, s.read(Options{}).notes, "db.data cannot be used (page 0 is damaged), so the journal was read alone")
}

func TestAnIndexElsewhere(t *testing.T) {
	s, elsewhere := newSample(t), t.TempDir()
	want := s.read(Options{})
	for _, name := range []string{storeIndexName, "db.redo"} {
		k.WriteFile(t, filepath.Join(elsewhere, filepath.Base(mainStore), name), s.load(mainStore, name))
		s.check(os.Remove(s.path(mainStore, name)))
	}
	got := s.read(Options{IndexPath: elsewhere})
	wantLines(t, got.lines, want.lines...)
	wantLines(t, got.notes)

	got = s.read(Options{})
	wantMentions(t, got.notes, "db.data is missing, so the journal was read alone")
	found := got.messages()
	for m := range want.messages() {
		if !found[m] {
			t.Errorf("the journal alone lacks %v", m)
		}
	}
}

func TestAnIndexOfAnotherJournalIsNotUsed(t *testing.T) {
	s := newSample(t)
	want := s.read(Options{})
	for _, name := range []string{storeIndexName, "db.redo"} {
		k.WriteFile(t, s.path(mainStore, name), s.load("mkahadb/topic#3a#2f#2fprices.#3e", name))
	}
	got := s.read(Options{})
	wantMentions(t, got.notes, "it does not agree with")
	if len(got.messages()) < len(want.messages()) {
		t.Errorf("got %d messages of %d", len(got.messages()), len(want.messages()))
	}
}

// Whatever happens to a journal file, no message changes, and each that is gone is counted in a loss.
func TestDamageIsReportedWithItsCost(t *testing.T) {
	s := newSample(t)
	want := s.read(Options{})
	whole := want.messages()
	files, err := filepath.Glob(s.path(mainStore, "db-*.log"))
	s.check(err)
	random, named := rand.New(rand.NewPCG(1, 2)), 0
	for i := range 4 * len(files) {
		name := filepath.Base(files[i/4])
		original := s.load(mainStore, name)
		at := random.IntN(len(strings.TrimRight(string(original[:len(original)-len(endMark)]), "\x00")))
		damaged := slices.Clone(original)
		switch i % 4 {
		case 0:
			damaged[at] ^= 1 << random.IntN(8)
		case 1:
			clear(damaged[at&^511:][:min(512, len(damaged)-at&^511)])
		case 2:
			damaged = damaged[:at]
		}
		k.WriteFile(t, files[i/4], damaged)
		if i%4 == 3 {
			s.check(os.Remove(files[i/4]))
		}
		got := s.read(Options{})
		k.WriteFile(t, files[i/4], original)

		found, report := got.messages(), strings.Join(got.losses, "\n")
		for m := range whole {
			id, _, _ := strings.Cut(m[1], "/")
			switch {
			case found[m]:
			case strings.Contains(report, id):
				named++
			case !strings.Contains(report, name) && !strings.Contains(report, "files before"):
				t.Fatalf("step %d, at byte %d of %s: %v is gone, with %q and %q", i, at, name, m, got.losses, got.notes)
			}
		}
		if len(got.losses) == 0 && !slices.Equal(got.lines, want.lines) {
			t.Fatalf("step %d, at byte %d of %s: the result differs, with only %q", i, at, name, got.notes)
		}
	}
	if named == 0 {
		t.Error("no lost message was named")
	}
}

func FuzzFileMap(f *testing.F) {
	s := newSample(f)
	x, err := openIndex(s.path(mainStore, storeIndexName))
	s.check(err)
	x.close()
	j, err := openJournal(s.path(mainStore), new(openFile))
	s.check(err)
	defer j.reader.close()
	r, err := j.read(x.fileMap)
	s.check(err)
	if files := readFileMap(r.payload); !slices.Contains(files, x.firstOpen.file) {
		f.Fatalf("the files in use are %v, without %d", files, x.firstOpen.file)
	}
	f.Add(r.payload)
	f.Fuzz(func(_ *testing.T, data []byte) { readFileMap(data) })
}

func FuzzIndex(f *testing.F) {
	s := newSample(f)
	s.check(os.Remove(s.path(mainStore, "db.redo")))
	s.check(os.Remove(s.path("localhost/scheduler/scheduleDB.redo")))
	originals := map[string][]byte{}
	for _, name := range []string{filepath.Join(mainStore, storeIndexName), "localhost/scheduler/" + schedulerIndexName} {
		originals[name] = s.load(name)
	}
	f.Add(uint8(1), uint16(21), []byte{0xff})
	f.Add(uint8(2), uint16(0), []byte{pagePart, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1})
	f.Fuzz(func(t *testing.T, page uint8, offset uint16, patch []byte) {
		for name, original := range originals {
			index := slices.Clone(original)
			copy(index[(int(page)*4096+int(offset)%1024)%len(index):], patch)
			k.WriteFile(t, s.path(name), index)
		}
		_, err := read(t, s.dir, Options{}, bodyOf)
		if err != nil && !strings.Contains(err.Error(), errOldScheduler.Error()) {
			t.Fatal(err)
		}
	})
}

package node

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/amqd/amqd/internal/textfile"
)

func TestAFileMustRestBeforeItIsRead(t *testing.T) {
	const old = "a: 1\nb: 2\n"
	for name, c := range map[string]struct {
		looks     []string // what each finds; "-" is no file
		settledAt int
	}{
		"unchanged":             {[]string{old, old, old}, -1},
		"of the same size":      {[]string{"a: 1\nb: 3\n", "a: 1\nb: 3\n"}, 1},
		"growing":               {[]string{old + "c", old + "c: ", old + "c: 3", old + "c: 3"}, 3},
		"written with a pause":  {[]string{"", "a: 9\n", "a: 9\n", "a: 9\n", "a: 9\n", "a: 9\n", "a: 9\nb: 2\n", "a: 9\nb: 2\n"}, 7},
		"shorter":               {[]string{"a: 1\n", "a: 1\n", "a: 1\n", "a: 1\n", "a: 1\n", "a: 1\n"}, shrunkLooks},
		"away for a short time": {[]string{"-", "-", "-", old, old}, -1},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "amqd.yaml")
			put := func(text string) {
				err := os.WriteFile(path, []byte(text), 0o600)
				if text == "-" {
					err = os.Remove(path)
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			put(old)
			read := textfile.Versions{}
			read.Add(path)
			var watch fileWatch
			for i, text := range c.looks {
				put(text)
				if settled := watch.hasSettled(read, read); settled != (i == c.settledAt) {
					t.Errorf("look %d: settled is %v", i, settled)
				}
			}
		})
	}
}

package storetest

import (
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Contents returns a whole file, or fails the test.
func Contents(t *testing.T, disk vfs.FS, path string) []byte {
	t.Helper()
	f, err := disk.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }() // it was only read
	data, err := io.ReadAll(f)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

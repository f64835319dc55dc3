package store_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"testing"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
)

func TestRestoreTakesOnlyAWholeBackup(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	source, err := store.Open(store.Options{Dir: "data", FS: storetest.NewDisk()})
	must(err)
	defer source.Close()
	var batch store.Batch
	batch.PutQueue(store.Queue{ID: 1, Kind: store.KindQueue, Destination: openwire.Queue("orders")})
	done := make(chan error, 1)
	source.Commit(&batch, func(err error) { done <- err })
	must(<-done)
	var archive bytes.Buffer
	must(source.Backup(t.Context(), &archive))

	disk, whole := storetest.NewDisk(), archive.Bytes()
	for at := 10; at < len(whole); at += 1 + (len(whole)-at)/8 { // from the end of gzip's header, ever closer to its checksum
		flipped := slices.Clone(whole)
		flipped[at] ^= 0xff
		if bytes.Equal(gunzip(flipped), gunzip(whole)) {
			flipped = nil // the byte was deflate's padding
		}
		for _, bad := range [][]byte{whole[:at], flipped} {
			if store.Restore(t.Context(), store.Options{Dir: "copy", FS: disk}, bytes.NewReader(bad)) == nil {
				t.Fatalf("damage at byte %d of %d passed", at, len(whole))
			}
		}
	}
	must(store.Restore(t.Context(), store.Options{Dir: "copy", FS: disk}, &archive))
	restored, err := store.Open(store.Options{Dir: "copy", FS: disk.LosePower(1)})
	must(err)
	defer restored.Close()
	state, err := restored.Recover()
	must(err)
	if len(state.Queues) != 1 || state.Queues[0].Destination.Name != "orders" {
		t.Errorf("restored %+v", state.Queues)
	}
}

// gunzip returns nil for a damaged archive.
func gunzip(archive []byte) []byte {
	r, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil
	}
	content, err := io.ReadAll(r)
	if err != nil {
		return nil
	}
	return content
}

package replica

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store"
)

const syncMarkFile = "LOGGED"

// A syncMark records how far the log has been synced. Pebble takes damage at the
// end of its files for a torn write and drops it in silence, and a node that
// forgot entries could elect a leader who lacks them.
//
// It is written after the log's sync and is not itself synced, so it costs
// little and never claims too much. After a power cut it may claim too little.
type syncMark struct{ file vfs.File }

// openSyncMark also returns the index that it claims, or 0 if it is new or torn.
func openSyncMark(dir store.Options) (syncMark, uint64, error) {
	f, err := dir.FS.OpenReadWrite(dir.FS.PathJoin(dir.Dir, syncMarkFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return syncMark{}, 0, err
	}
	index, err := syncMark{f}.read()
	if err != nil {
		return syncMark{}, 0, errors.Join(err, f.Close())
	}
	return syncMark{f}, index, nil
}

func (m syncMark) read() (index uint64, err error) {
	var b [12]byte
	if _, err := m.file.ReadAt(b[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if binary.BigEndian.Uint32(b[8:]) != crc32.Checksum(b[:8], castagnoli) {
		return 0, nil
	}
	return binary.BigEndian.Uint64(b[:]), nil
}

func (m syncMark) record(index uint64) error {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, 12), index)
	_, err := m.file.WriteAt(binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli)), 0)
	return err
}

// lower must come before the log is cut back.
func (m syncMark) lower(index uint64) error { return errors.Join(m.record(index), m.file.Sync()) }

package engine

import (
	"bytes"
	"errors"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"

	"github.com/amqd/amqd/internal/store/fileutil"
)

// A LogPosition is a place in the write-ahead logs. The zero value is before them all.
type LogPosition struct {
	Name   string
	Offset int64
}

// precedes reports whether name is a log that lies wholly beyond the position.
func (p LogPosition) precedes(name string) bool { return IsLog(name) && byNumber(name, p.Name) > 0 }

// ReadLogs calls visit for each write in the logs of a database that is not open, oldest first. It
// passes the value that the write gave to key, or nil, and the position at which the write ends.
//
// It returns, by name, how many bytes of each log can be read. It cannot tell whether a log stops
// there because it ends or because it is damaged.
func ReadLogs(disk vfs.FS, dir string, key []byte, visit func(value []byte, end LogPosition)) (map[string]int64, error) {
	readable := make(map[string]int64)
	logs, err := wal.Scan(wal.Dir{FS: disk, Dirname: dir})
	if err != nil {
		return readable, err
	}
	for _, log := range logs {
		end, err := readLog(log, key, visit)
		readable[end.Name] = end.Offset
		if _, failed := errors.AsType[*fs.PathError](err); failed && !fileutil.IsUnreadable(err) {
			return readable, err
		}
	}
	return readable, nil
}

// readLog returns where it stopped and why, which is io.EOF at a clean end.
func readLog(log wal.LogicalLog, key []byte, visit func([]byte, LogPosition)) (LogPosition, error) {
	name := log.Num.String() + logSuffix
	records := log.OpenForRead()
	defer records.Close()
	record, at, err := records.NextRecord()
	for err == nil {
		var batch []byte
		batch, err = io.ReadAll(record)
		if err != nil {
			break
		}
		value := bytes.Clone(lastValueOf(key, batch))
		record, at, err = records.NextRecord() // a write ends where the next begins
		visit(value, LogPosition{name, at.Physical})
	}
	return LogPosition{name, at.Physical}, err
}

func lastValueOf(key, batch []byte) (last []byte) {
	operations := batchrepr.Read(batch)
	for {
		kind, found, value, ok, _ := operations.Next() // ok is false after an error
		if !ok {
			return last
		}
		if kind == pebble.InternalKeyKindSet && bytes.Equal(found, key) {
			last = value
		}
	}
}

package engine

import (
	"errors"
	"syscall"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const logCategory vfs.DiskWriteCategory = "pebble-wal"

// logBlock is what the address, offset and length of a direct write must be a multiple of.
const logBlock = 4 << 10

// A logFile is a write-ahead log that holds what it is given until a sync. Where it
// can, it then writes past the page cache, which halves the sync's time and CPU.
//
// The disk takes whole blocks, so the last one is padded with zeros and written
// again as it fills, just as the page cache would. Pebble reads zeros as the end
// of a log.
//
// Close writes nothing: Pebble syncs first, and what a failed sync left must stay off the disk.
type logFile struct {
	vfs.File
	buffer []byte // what belongs in the file from offset on, and then zeros
	offset int64
	filled int   // of buffer
	dirty  bool  // buffer has bytes that the file lacks
	size   int64 // of the file
	synced int64 // how much of the log is durable
}

// newLogFile takes a log that is about to be written from its start. It buffers, and grows, by about stride bytes.
func newLogFile(f vfs.File, stride int) (*logFile, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	_ = setDirect(f, true) // or else the same writes go through the cache
	stride = wholeBlocks(stride)
	space := make([]byte, stride+logBlock)
	skip := -uintptr(unsafe.Pointer(&space[0])) % logBlock
	return &logFile{File: f, buffer: space[skip:][:stride], size: info.Size()}, nil
}

func wholeBlocks(bytes int) int { return (bytes + logBlock - 1) &^ (logBlock - 1) }

func (l *logFile) Write(p []byte) (n int, err error) {
	correctMark(p, l.synced)
	for n < len(p) && err == nil {
		copied := copy(l.buffer[l.filled:], p[n:])
		n += copied
		l.filled += copied
		l.dirty = true
		if l.filled == len(l.buffer) {
			err = l.flush()
		}
	}
	return n, err
}

func (l *logFile) flush() error {
	if !l.dirty {
		return nil
	}
	length := wholeBlocks(l.filled)
	if l.offset+int64(length) > l.size {
		// A sync that follows a file's growth must write its size too, so grow it seldom.
		length = len(l.buffer)
		l.size = l.offset + int64(length)
	}
	_, err := l.WriteAt(l.buffer[:length], l.offset)
	if errors.Is(err, syscall.EINVAL) && setDirect(l.File, false) == nil { // this disk has larger blocks
		_, err = l.WriteAt(l.buffer[:length], l.offset)
	}
	if err != nil {
		return err
	}
	whole := l.filled &^ (logBlock - 1)
	rest := copy(l.buffer, l.buffer[whole:l.filled])
	clear(l.buffer[rest:l.filled])
	l.offset += int64(whole)
	l.filled = rest
	l.dirty = false
	return nil
}

func (l *logFile) sync(sync func() error) error {
	if err := l.flush(); err != nil {
		return err
	}
	if err := sync(); err != nil {
		return err
	}
	l.synced = l.offset + int64(l.filled)
	return nil
}

func (l *logFile) Sync() error                       { return l.sync(l.File.Sync) }
func (l *logFile) SyncData() error                   { return l.sync(l.File.SyncData) }
func (l *logFile) SyncTo(int64) (full bool, _ error) { return true, l.SyncData() }

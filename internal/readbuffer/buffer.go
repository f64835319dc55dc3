// Package readbuffer holds what a frame reader has read from a stream, and not yet parsed.
//
// A connection waits with 4 KiB, and borrows 128 KiB while more than that is arriving. Only
// a full buffer is exchanged for a larger one, so a peer pays for memory with bytes, and not
// with a claimed size. How far to grow for a still larger frame is the caller's concern.
package readbuffer

import (
	"io"
	"sync"
)

// The sizes of the buffer that a connection owns, and of the one that it borrows.
const (
	IdleSize = 4 << 10
	BusySize = 128 << 10
)

var busyBuffers = sync.Pool{New: func() any { return new([BusySize]byte) }}

// A Buffer is not safe for concurrent use. Its bytes stay in place until MakeRoom, Grow or Shrink is called.
type Buffer struct {
	current    []byte // idle, busy, or one large frame's own
	start, end int    // of the unread bytes in current
	idle       []byte
	busy       *[BusySize]byte
}

// New returns an empty buffer.
func New() Buffer {
	idle := make([]byte, IdleSize)
	return Buffer{current: idle, idle: idle}
}

// Unread returns the bytes that have not been discarded.
func (b *Buffer) Unread() []byte { return b.current[b.start:b.end] }

// Discard passes over the first n unread bytes.
func (b *Buffer) Discard(n int) { b.start += n }

// Size returns the memory that is in use.
func (b *Buffer) Size() int { return len(b.current) }

// MakeRoom frees space after the unread bytes. It reports false if only Grow can.
func (b *Buffer) MakeRoom() bool {
	switch {
	case b.start == b.end:
		b.moveTo(b.idle)
	case b.end == len(b.current) && len(b.current) < BusySize:
		b.borrow()
	case b.start > 0:
		b.moveTo(b.current)
	}
	return b.end < len(b.current)
}

// Grow moves to memory of its own, which it never uses again once it has left it.
func (b *Buffer) Grow(size int) { b.moveTo(make([]byte, size)) }

// Shrink gives back the memory that the unread bytes do not need. They must be no more than BusySize.
func (b *Buffer) Shrink() {
	if b.start == b.end {
		b.moveTo(b.idle)
	} else if len(b.current) > BusySize {
		b.borrow()
	}
}

// Fill reads once, and at most limit bytes. The end of the stream after unread bytes is [io.ErrUnexpectedEOF].
func (b *Buffer) Fill(source io.Reader, limit int) error {
	space := b.current[b.end:]
	n, err := source.Read(space[:min(len(space), limit)])
	b.end += n
	switch {
	case n > 0:
		return nil // the next read meets any error again
	case err == io.EOF && b.end > b.start:
		return io.ErrUnexpectedEOF
	}
	return err
}

func (b *Buffer) borrow() {
	b.busy = busyBuffers.Get().(*[BusySize]byte)
	b.moveTo(b.busy[:])
}

// moveTo puts the unread bytes at the start of buffer, and carries on there.
func (b *Buffer) moveTo(buffer []byte) {
	b.end = copy(buffer, b.Unread())
	b.current, b.start = buffer, 0
	if b.busy != nil && &buffer[0] != &b.busy[0] {
		busyBuffers.Put(b.busy)
		b.busy = nil
	}
}

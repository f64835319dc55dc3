package kahadb

import (
	"io"
	"os"
	"slices"
)

// readAhead suits both a scan and the scattered messages of one queue.
const readAhead = 32 << 10

// An openFile reads one file at a time, so that a store of any number of files needs one descriptor.
type openFile struct {
	file   *os.File
	start  int64 // of buffer, in the file
	buffer []byte
}

// read returns size bytes, which are valid until the next call. The caller knows that the file has them.
func (f *openFile) read(path string, offset int64, size int) ([]byte, error) {
	if f.file == nil || f.file.Name() != path {
		f.close()
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		f.file = file
	}
	if offset < f.start || offset+int64(size) > f.start+int64(len(f.buffer)) {
		want := max(size, readAhead)
		f.buffer = slices.Grow(f.buffer[:0], want)[:want]
		n, err := f.file.ReadAt(f.buffer, offset)
		f.start, f.buffer = offset, f.buffer[:n]
		if n < size && err == io.EOF {
			err = &os.PathError{Op: "read", Path: path, Err: io.ErrUnexpectedEOF}
		}
		if n < size {
			return nil, err
		}
	}
	return f.buffer[offset-f.start:][:size], nil
}

func (f *openFile) close() {
	if f.file != nil {
		f.file.Close()
	}
	f.file, f.buffer = nil, f.buffer[:0]
}

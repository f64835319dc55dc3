package store

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"
)

// manyRefCounts is how many reads in one batch make an iterator worth opening.
const manyRefCounts = 4

// A refCountReader reads stored counts of refs. A batch that trims a history or acknowledges a backlog
// needs many, mostly of neighbouring bodies, and an iterator finds those much faster than a Get for each.
type refCountReader struct {
	inBatch bool
	found   int // since the reset
	it      *pebble.Iterator
	value   []byte
}

// begin lets reads use an iterator. That sees no later write, so call end before the next one.
func (r *refCountReader) begin() {
	r.reset()
	r.inBatch = true
}

func (r *refCountReader) end() {
	r.reset()
	r.inBatch = false
}

// read returns a value that is valid until the next call. Only Get says that a key is missing or damaged.
func (r *refCountReader) read(db *pebble.DB, key []byte) ([]byte, error) {
	if r.it != nil {
		if ok := r.it.SeekGE(key); ok && bytes.Equal(r.it.Key(), key) {
			if value, err := r.it.ValueAndErr(); err == nil {
				return value, nil
			}
		}
		r.reset()
	}
	value, closer, err := db.Get(key)
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	r.value = append(r.value[:0], value...)
	r.found++
	if r.inBatch && r.found == manyRefCounts {
		r.it, err = db.NewIter(&pebble.IterOptions{LowerBound: []byte{prefixRefCount}, UpperBound: []byte{prefixRefCount + 1}})
	}
	return r.value, err
}

func (r *refCountReader) reset() {
	if r.it != nil {
		_ = r.it.Close() // repeats an error, which Get reports if it matters
	}
	r.found, r.it = 0, nil
}

package store

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// The store remembers the last RememberCount fingerprints, each for RememberFor.
const (
	RememberCount = 1 << 17
	RememberFor   = time.Hour
)

const (
	fingerprintsPerRecord = 1024
	// trimEvery is how many fingerprints one range deletion forgets.
	trimEvery = RememberCount / 8
)

// writeFingerprints packs a group's fingerprints together, since a key for each
// would cost as much as the message's own.
func (a *applier) writeFingerprints() {
	h := &a.head
	for record := range slices.Chunk(a.fingerprints, fingerprintsPerRecord) {
		a.value = a.value[:0]
		var previous int64
		for _, r := range record {
			a.value = binary.AppendVarint(append(a.value, r.Fingerprint[:]...), r.At-previous)
			previous = r.At
		}
		a.set(numberKey(a.key, prefixFingerprints, h.nextFingerprint), a.value)
		h.nextFingerprint += uint64(len(record))
	}
	a.fingerprints = a.fingerprints[:0]
	if cap(a.fingerprints) > trimEvery {
		a.fingerprints = nil
	}

	// A record is keyed by its first fingerprint, so the oldest one needed may
	// start a whole record early.
	const kept = RememberCount + fingerprintsPerRecord
	if h.nextFingerprint-h.firstFingerprint >= kept+trimEvery {
		first := h.nextFingerprint - kept
		a.deleteRange(numberKey(nil, prefixFingerprints, h.firstFingerprint), numberKey(nil, prefixFingerprints, first))
		h.firstFingerprint = first
	}
}

func (a *applier) readFingerprints() ([]Remembered, error) {
	var all []Remembered
	oldest := time.Now().Add(-RememberFor).UnixMilli()
	err := a.each(prefixFingerprints, func(_ []byte, d *decoder) {
		for at := int64(0); len(d.rest) > 0; {
			f := d.fingerprint()
			at += d.int()
			if at >= oldest {
				all = append(all, Remembered{f, at})
			}
		}
	})
	if pebble.IsCorruptionError(err) {
		err = nil // already reported; at worst a repeated send is stored twice
	}
	return all[max(len(all)-RememberCount, 0):], err
}

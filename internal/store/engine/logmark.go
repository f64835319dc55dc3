package engine

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
)

// Each chunk of a log has a mark that says how much of the log had been synced
// before it. A bad chunk below a later one's mark is damage, and any other is a
// torn end. But Pebble leaves out of its count whatever fills one of its 32 KiB
// blocks, so under load most of a log would pass for a torn end.
//
// These are the offsets in a chunk, as pebbleFormat pins them.
const (
	chunkLength  = 4 // 2 bytes, of the payload; before it is a checksum of all from chunkKind on
	chunkKind    = 6
	chunkMark    = 11 // 8 bytes
	chunkPayload = 19

	firstMarkedKind, lastMarkedKind = 9, 12
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// correctMark gives the first chunk of one of Pebble's writes the true mark.
// A write lies within one block, so the other chunks could add nothing.
func correctMark(write []byte, synced int64) {
	if len(write) < chunkPayload || write[chunkKind] < firstMarkedKind || write[chunkKind] > lastMarkedKind {
		return
	}
	order := binary.LittleEndian
	end := chunkPayload + int(order.Uint16(write[chunkLength:]))
	if end > len(write) || order.Uint64(write[chunkMark:]) == uint64(synced) {
		return
	}
	order.PutUint64(write[chunkMark:], uint64(synced))
	order.PutUint32(write, pebbleChecksum(write[chunkKind:end]))
}

// pebbleChecksum is CRC-32C as Pebble stores it: rotated and offset.
func pebbleChecksum(data []byte) uint32 {
	const mask = 0xa282ead8
	return bits.RotateLeft32(crc32.Checksum(data, castagnoli), -15) + mask
}

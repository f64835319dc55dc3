package replica

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

// A command's Data is an entry for the store, and its Extensions are:
//
//	Raft's term when the proposing Term began (8 bytes) | CRC-32C of Data (4 bytes)
const extensionsBytes = 12

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func newCommand(term uint64, entry []byte) raft.Log {
	extensions := binary.BigEndian.AppendUint64(make([]byte, 0, extensionsBytes), term)
	return raft.Log{Data: entry, Extensions: binary.BigEndian.AppendUint32(extensions, crc32.Checksum(entry, castagnoli))}
}

// isIntact reports whether an entry is still as the leader made it.
func isIntact(l *raft.Log) bool {
	return l.Type != raft.LogCommand ||
		len(l.Extensions) == extensionsBytes && binary.BigEndian.Uint32(l.Extensions[8:]) == crc32.Checksum(l.Data, castagnoli)
}

// storeEntryOf returns what an intact entry does to the store, and whether it counts.
// A node that lost leadership and won it back may log a late proposal of its old broker, although
// earlier ones of that broker were dropped. Every node ignores such an entry.
func storeEntryOf(l *raft.Log) (entry []byte, counts bool) {
	if l.Type != raft.LogCommand || binary.BigEndian.Uint64(l.Extensions) != l.Term {
		return nil, false
	}
	return l.Data, true
}

// A stored entry is
//
//	term (8 bytes) | type (1) | length of Extensions (1) | Extensions | Data
const entryHeadBytes = 10

func encodeEntry(l *raft.Log) logEntry {
	head := binary.BigEndian.AppendUint64(make([]byte, 0, entryHeadBytes+len(l.Extensions)), l.Term)
	head = append(head, byte(l.Type), byte(len(l.Extensions)))
	return logEntry{Head: append(head, l.Extensions...), Data: l.Data}
}

// decodeEntry returns an entry that points into b.
func decodeEntry(index uint64, b []byte) (l raft.Log, ok bool) {
	if len(b) < entryHeadBytes {
		return l, false
	}
	data := entryHeadBytes + int(b[entryHeadBytes-1])
	if len(b) < data {
		return l, false
	}
	l = raft.Log{
		Index:      index,
		Term:       binary.BigEndian.Uint64(b),
		Type:       raft.LogType(b[8]),
		Extensions: b[entryHeadBytes:data],
		Data:       b[data:],
	}
	return l, isIntact(&l)
}

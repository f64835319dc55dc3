package replica

import (
	"bytes"
	"slices"

	"github.com/hashicorp/raft"
)

// pieceBytes is the most that Raft's decoder reads in one go. It copies all that
// it has for each further such amount, so a large entry would take quadratic time.
const pieceBytes = 256 << 10

// split returns entries as they travel: a large one in pieces that share its index.
func split(entries []*raft.Log) []*raft.Log {
	pieces := make([]*raft.Log, 0, len(entries))
	for _, l := range entries {
		if len(l.Data) <= pieceBytes {
			pieces = append(pieces, l)
			continue
		}
		for data := range slices.Chunk(l.Data, pieceBytes) {
			piece := *l
			piece.Data = data
			pieces = append(pieces, &piece)
		}
	}
	return pieces
}

// rejoin undoes split, in place.
func rejoin(pieces []*raft.Log) []*raft.Log {
	entries := pieces[:0]
	var parts [][]byte
	for i, l := range pieces {
		if i+1 < len(pieces) && pieces[i+1].Index == l.Index {
			parts = append(parts, l.Data)
			continue
		}
		if parts != nil {
			l.Data, parts = bytes.Join(append(parts, l.Data), nil), nil
		}
		entries = append(entries, l)
	}
	return entries
}

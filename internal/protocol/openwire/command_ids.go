package openwire

import (
	"cmp"
	"slices"
)

// maxIDRanges bounds a commandIDs, which forgets the lowest beyond it.
const maxIDRanges = 256

// commandIDs is a set of the numbers that a client gives its commands. They come
// nearly in order, so it is a few ranges.
type commandIDs []idRange

type idRange struct{ first, last int64 }

func (s *commandIDs) add(id int64) {
	ranges := *s
	if n := len(ranges); n > 0 && ranges[n-1].last == id-1 {
		ranges[n-1].last = id
		return
	}
	i, _ := slices.BinarySearchFunc(ranges, id-1, func(r idRange, id int64) int { return cmp.Compare(r.last, id) })
	if i == len(ranges) || ranges[i].first > id+1 {
		ranges = slices.Insert(ranges, i, idRange{id, id})
	}
	ranges[i] = idRange{min(ranges[i].first, id), max(ranges[i].last, id)}
	if i+1 < len(ranges) && ranges[i+1].first == id+1 {
		ranges[i].last = ranges[i+1].last
		ranges = slices.Delete(ranges, i+1, i+2)
	}
	*s = slices.Delete(ranges, 0, max(len(ranges)-maxIDRanges, 0))
}

// missing counts the numbers from first to last that the set lacks.
func (s commandIDs) missing(first, last int64) int64 {
	if last < first {
		return 1 // the client's counter has wrapped, so any may be missing
	}
	n := last - first + 1
	for _, r := range s {
		n -= max(min(r.last, last)-max(r.first, first)+1, 0)
	}
	return n
}

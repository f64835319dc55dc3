package kahadb

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A journal is the files db-1.log, db-2.log and so on. Each is a run of batches, one for each write:
//
//	batch:  int32 28 | 2 | "WRITE BATCH" | int32 size of its records | int64 Adler-32 of them, or 0 | records
//	record: int32 size, with these five bytes | 1 | kind | varint size | protocol buffer
//
// From 5.14 on each write ends in endMark, which the next overwrites. A preallocated file has zeros beyond it.
const (
	batchMagic       = "\x00\x00\x00\x1c\x02WRITE BATCH"
	batchHeaderSize  = len(batchMagic) + 4 + 8
	recordHeaderSize = 5
	endMark          = "-qMa4"
	zeroMark         = "\x00\x00\x00\x00\x00"
)

// A location is where a record starts. Files count from 1, so the zero location is before all others.
type location struct{ file, offset int32 }

func (l location) compare(other location) int {
	return cmp.Or(cmp.Compare(l.file, other.file), cmp.Compare(l.offset, other.offset))
}

func (l location) before(other location) bool { return l.compare(other) < 0 }

type journal struct {
	folder string
	reader *openFile
	files  []*journalFile // by id
}

type journalFile struct {
	id   int32
	path string
	size int32

	// scan fills in the rest.
	whole  []span // the runs of whole batches
	damage []damage
	end    int32 // of its last whole batch
	// Classic frees a file that has only acks and commits left by copying them to the start of a new one.
	copiedFrom int32 // the id of that file, or zero
	copiesEnd  int32
}

// A span is a part of a file.
type span struct{ from, to int32 }

func (s span) covers(offset int32) bool { return s.from <= offset && offset < s.to }

// A damage is a part of a file that was written, and has no whole batch.
type damage struct {
	span
	// unfinished says that nothing follows it, not even the end of its own write.
	unfinished bool
}

func journalFileID(name string) (int32, bool) {
	number, hasPrefix := strings.CutPrefix(name, "db-")
	number, hasSuffix := strings.CutSuffix(number, ".log")
	id, err := strconv.ParseUint(number, 10, 31)
	return int32(id), hasPrefix && hasSuffix && err == nil
}

func openJournal(folder string, reader *openFile) (*journal, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	j := &journal{folder: folder, reader: reader}
	for _, entry := range entries {
		id, ok := journalFileID(entry.Name())
		if !ok {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		if !info.Mode().IsRegular() || info.Size() > math.MaxInt32 {
			return nil, fmt.Errorf("%s is no journal file, which is a regular file of under 2 GiB", path)
		}
		j.files = append(j.files, &journalFile{id: id, path: path, size: int32(info.Size())})
	}
	slices.SortFunc(j.files, func(a, b *journalFile) int { return cmp.Compare(a.id, b.id) })
	return j, nil
}

// file returns nil if that file is not there.
func (j *journal) file(id int32) *journalFile {
	i, found := slices.BinarySearchFunc(j.files, id, func(f *journalFile, id int32) int { return cmp.Compare(f.id, id) })
	if !found {
		return nil
	}
	return j.files[i]
}

func (j *journal) pathOf(id int32) string {
	return filepath.Join(j.folder, fmt.Sprintf("db-%d.log", id))
}

// peek returns up to size bytes, fewer at the end of the file. They are valid until the next read.
func (j *journal) peek(f *journalFile, offset int32, size int) ([]byte, error) {
	return j.reader.read(f.path, int64(offset), min(size, int(f.size-offset)))
}

// A visitor is shown a record, which it must not keep. It must not read the journal either.
type visitor func(at location, r *record)

// scan checks every batch, notes what is damaged, and shows visit the records of the whole ones.
func (j *journal) scan(ctx context.Context, visit visitor) error {
	for _, f := range j.files {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := j.scanFile(f, visit); err != nil {
			return err
		}
	}
	return nil
}

func (j *journal) scanFile(f *journalFile, visit visitor) error {
	var records []placedRecord
	for offset := int32(0); offset < f.size; {
		batch, sum, err := j.batchAt(f, offset)
		if err != nil {
			return err
		}
		whole := batch != nil && (sum == 0 || sum == uint64(adler32.Checksum(batch)))
		if whole {
			records, whole = decodeBatch(records[:0], batch, offset)
		}
		if !whole {
			if offset, err = j.skipDamage(f, offset, batch); err != nil {
				return err
			}
			continue
		}
		for i := range records {
			r := &records[i]
			f.noteCopy(r)
			visit(location{f.id, r.offset}, &r.record)
		}
		if offset != f.end || f.whole == nil {
			f.whole = append(f.whole, span{from: offset})
		}
		offset += int32(batchHeaderSize + len(batch))
		f.end, f.whole[len(f.whole)-1].to = offset, offset
	}
	return nil
}

// batchAt returns the records of the batch at an offset, or nil if none starts there and fits the file.
func (j *journal) batchAt(f *journalFile, offset int32) (records []byte, sum uint64, err error) {
	header, err := j.peek(f, offset, batchHeaderSize)
	if err != nil || len(header) < batchHeaderSize || !bytes.HasPrefix(header, []byte(batchMagic)) {
		return nil, 0, err
	}
	size, sum := binary.BigEndian.Uint32(header[len(batchMagic):]), binary.BigEndian.Uint64(header[len(batchMagic)+4:])
	start := offset + int32(batchHeaderSize)
	if size == 0 || size > uint32(f.size-start) {
		return nil, 0, nil
	}
	records, err = j.peek(f, start, int(size))
	return records, sum, err
}

// skipDamage returns where the next batch starts, after a place that has none, and notes the damage unless that is the file's end.
// batch is what a header there says is its records, if anything.
func (j *journal) skipDamage(f *journalFile, offset int32, batch []byte) (int32, error) {
	from, finished := offset+1, false
	if batch != nil {
		// If the size is right, the search is spared a message that itself holds a journal.
		end := offset + int32(batchHeaderSize+len(batch))
		following, err := j.peek(f, end, len(endMark))
		if err != nil {
			return 0, err
		}
		if finished = string(following) == endMark || string(following) == batchMagic[:len(endMark)]; finished {
			from = end
		}
	}
	next, used, err := j.findBatch(f, from)
	if err != nil {
		return 0, err
	}
	start, err := j.peek(f, offset, len(endMark))
	switch {
	case err != nil:
		return 0, err
	case strings.HasPrefix(endMark, string(start)):
		// The rest is unused. But a broker that restarts on a preallocated file may write on from its very end.
		return next, nil
	case next < f.size:
		f.damage = append(f.damage, damage{span: span{offset, next}})
		return next, nil
	case start[0] == 0 && used == from && !finished: // only zeros, as before 5.14
		return f.size, nil
	}
	last, err := j.peek(f, max(used-int32(len(endMark)), 0), len(endMark))
	finished = finished || used < f.size && string(last) == endMark
	f.damage = append(f.damage, damage{span{offset, used}, !finished})
	return f.size, err
}

// findBatch returns where the next batch header is, or else the file's size and where its data ends.
// Zeros are no data, nor is the mark that preallocation puts at the very end.
func (j *journal) findBatch(f *journalFile, from int32) (next, used int32, err error) {
	used = from
	for {
		chunk, err := j.peek(f, from, readAhead)
		if err != nil {
			return 0, 0, err
		}
		if i := bytes.Index(chunk, []byte(batchMagic)); i >= 0 {
			return from + int32(i), used, nil
		}
		isLast := from+int32(len(chunk)) == f.size
		if isLast && bytes.HasSuffix(chunk, []byte(zeroMark+endMark)) {
			chunk = chunk[:len(chunk)-len(endMark)]
		}
		if bytes.Count(chunk, []byte{0}) < len(chunk) {
			used = from + int32(len(bytes.TrimRight(chunk, "\x00")))
		}
		if isLast {
			return f.size, used, nil
		}
		from += int32(len(chunk) - len(batchMagic))
	}
}

type placedRecord struct {
	record
	offset, end int32
}

// decodeBatch appends the records of the batch at an offset, as far as they can be read, and reports whether that is all.
func decodeBatch(records []placedRecord, batch []byte, offset int32) ([]placedRecord, bool) {
	offset += int32(batchHeaderSize)
	for len(batch) > 0 {
		size := recordSize(batch)
		if size == 0 || size > len(batch) {
			return records, false
		}
		r, err := decodeRecord(batch[recordHeaderSize:size])
		if err != nil {
			return records, false
		}
		records = append(records, placedRecord{r, offset, offset + int32(size)})
		batch, offset = batch[size:], offset+int32(size)
	}
	return records, true
}

// recordSize returns zero if header is not a record's.
func recordSize(header []byte) int {
	if len(header) < recordHeaderSize || header[4] != 1 {
		return 0
	}
	if size := int(int32(binary.BigEndian.Uint32(header))); size > recordHeaderSize {
		return size
	}
	return 0
}

// noteCopy finds where the copied records end. A broker that restarts goes on writing after them, beginning with a trace.
func (f *journalFile) noteCopy(r *placedRecord) {
	follows := r.offset == f.copiesEnd || r.offset == f.copiesEnd+int32(batchHeaderSize)
	switch {
	case r.kind == kindRewrittenFile && f.copiesEnd == 0:
		f.copiedFrom, f.copiesEnd = r.sourceFile, r.end
	case f.copiedFrom != 0 && follows && (r.kind == kindRemove || r.kind == kindCommit):
		f.copiesEnd = r.end
	}
}

// replay shows visit the whole records from a location on, in the order in which they were first written:
// copies take the place of the file that they came from, and that place is the location that visit is told.
func (j *journal) replay(ctx context.Context, from location, visit visitor) error {
	type part struct {
		*journalFile
		place, from, to int32
	}
	var parts []part
	for _, f := range j.files {
		parts = append(parts, part{f, f.id, f.copiesEnd, f.end})
		if f.copiedFrom != 0 && j.file(f.copiedFrom) == nil {
			parts = append(parts, part{f, f.copiedFrom, 0, f.copiesEnd})
		}
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.place, b.place) })
	for _, p := range parts {
		if p.place < from.file {
			continue
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		for r, err := range j.records(p.journalFile) {
			if err != nil {
				return err
			}
			if at := (location{p.place, r.offset}); p.from <= r.offset && r.offset < p.to && !at.before(from) {
				visit(at, &r.record)
			}
		}
	}
	return nil
}

// records reads again what scan has found whole.
func (j *journal) records(f *journalFile) iter.Seq2[*placedRecord, error] {
	return func(yield func(*placedRecord, error) bool) {
		var records []placedRecord
		for _, run := range f.whole {
			for offset := run.from; offset < run.to; {
				batch, _, err := j.batchAt(f, offset)
				if batch == nil || err != nil {
					yield(nil, cmp.Or(err, errChanged(f)))
					return
				}
				records, _ = decodeBatch(records[:0], batch, offset)
				for i := range records {
					if !yield(&records[i], nil) {
						return
					}
				}
				offset += int32(batchHeaderSize + len(batch))
			}
		}
	}
}

func errChanged(f *journalFile) error {
	return fmt.Errorf("%s is %w: it changed while it was read", f.path, ErrInUse)
}

// read returns a record that scan has seen. It is valid until the next read.
func (j *journal) read(at location) (record, error) {
	f := j.file(at.file)
	header, err := j.peek(f, at.offset, recordHeaderSize)
	if err != nil {
		return record{}, err
	}
	size := recordSize(header)
	if size == 0 {
		return record{}, errChanged(f)
	}
	data, err := j.peek(f, at.offset, size)
	if err != nil {
		return record{}, err
	}
	r, err := decodeRecord(data[recordHeaderSize:])
	if err != nil {
		return record{}, errChanged(f)
	}
	return r, nil
}

// isWhole reports whether a location is within a whole batch.
func (j *journal) isWhole(at location) bool {
	f := j.file(at.file)
	return f != nil && slices.ContainsFunc(f.whole, func(s span) bool { return s.covers(at.offset) })
}

// isLast reports whether nothing was written after a file, other than copies.
func (j *journal) isLast(f *journalFile) bool {
	return !slices.ContainsFunc(j.files, func(later *journalFile) bool { return later.id > f.id && later.end > later.copiesEnd })
}

package kahadb

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// reportNoIndex says that the journal was read alone. The result is exact unless Classic has deleted some of it.
func (r *recovery) reportNoIndex(risk string) {
	why := "is missing"
	if r.indexExists {
		why = fmt.Sprintf("cannot be used (%v)", r.indexErr)
	}
	if files := r.journal.files; len(files) > 0 && int(files[len(files)-1].id) == len(files) {
		r.dir.notef("%s %s, so the journal was read from its start", r.indexPath, why)
		return
	}
	r.dir.notef("%s %s, so the journal was read alone; as Classic has deleted some of its files, %s", r.indexPath, why, risk)
}

// dropMissing removes the messages that the index has and the journal has not, and reports them with all damage.
func (s *store) dropMissing() {
	missing := map[location]bool{}
	for _, d := range s.destinations {
		for key, m := range d.messages {
			if !m.inJournal {
				missing[m.at] = true
				delete(d.messages, key)
			}
		}
	}
	s.reportDamage(missing)
	if len(missing) == 0 {
		return
	}
	// Only the index has their ids.
	x, err := openIndex(s.indexPath)
	if err != nil {
		s.dir.lossf("%d messages are lost, and their ids cannot be read: %v", len(missing), err)
		return
	}
	defer x.close()
	for _, d := range x.destinations {
		ids := map[location]string{}
		err := x.eachMessage(d, func(_ int64, id string, at location) {
			if missing[at] {
				ids[at] = id
			}
		})
		if err != nil {
			s.dir.lossf("%s may have lost messages, whose ids cannot be read: %v", d.name, err)
		}
		s.reportMissing(d.name.String(), "message", ids)
	}
}

// reportMissing names the messages or jobs that have no whole record.
func (r *recovery) reportMissing(holder, noun string, ids map[location]string) {
	var lost, unwritten []string
	for _, at := range slices.SortedFunc(maps.Keys(ids), location.compare) {
		if r.wasNeverWritten(at) {
			unwritten = append(unwritten, ids[at])
		} else {
			lost = append(lost, ids[at])
		}
	}
	if len(lost) > 0 {
		r.dir.lossf("%s has lost %s: %s", holder, count(len(lost), noun), strings.Join(firstFew(lost), ", "))
	}
	if len(unwritten) > 0 {
		r.dir.notef("Classic crashed before it had written %s of %s: %s", count(len(unwritten), noun), holder, strings.Join(firstFew(unwritten), ", "))
	}
}

// wasNeverWritten reports whether a crash explains that a record is missing: Classic indexes
// one that no client waits for before it has written it.
func (r *recovery) wasNeverWritten(at location) bool {
	f := r.journal.file(at.file)
	if r.closed || f == nil || !r.last.before(at) || at.offset < f.end || !r.journal.isLast(f) {
		return false
	}
	return !slices.ContainsFunc(f.damage, func(d damage) bool { return d.covers(at.offset) && !d.unfinished })
}

// reportDamage says what is wrong with the journal's files. missing has the records that the index needs in vain.
func (r *recovery) reportDamage(missing map[location]bool) {
	needed := slices.SortedFunc(maps.Keys(missing), location.compare)
	r.reportMissingFiles(needed)
	for _, f := range r.journal.files {
		for _, d := range f.damage {
			from, to := location{f.id, d.from}, location{f.id, d.to}
			next, _ := slices.BinarySearchFunc(needed, from, location.compare)
			where := fmt.Sprintf("%s is damaged from byte %d to %d", f.path, d.from, d.to)
			switch {
			case d.unfinished && r.wasNeverWritten(from):
				r.dir.notef("%s ends in a write that the crash cut short, at byte %d; Classic had confirmed none of it", f.path, d.from)
			case r.last.before(to):
				r.dir.lossf("%s, which no index covers, so what was sent there is lost and what was acknowledged there comes again%s", where, r.guessContents(f, d))
			case r.replayFrom().before(to):
				r.dir.lossf("%s, so a transaction that was open or prepared then may lack a part%s", where, r.guessContents(f, d))
			case next < len(needed) && needed[next].before(to):
				r.dir.lossf("%s", where)
			default:
				r.dir.notef("%s, where nothing was waiting", where)
			}
		}
	}
}

func (r *recovery) reportMissingFiles(needed []location) {
	if r.last != (location{}) {
		needed = append(slices.Clip(needed), r.last)
	}
	problems := map[int32]string{}
	for _, at := range needed {
		switch f := r.journal.file(at.file); {
		case f == nil:
			problems[at.file] = "is missing"
		case at.offset >= f.end && !r.wasNeverWritten(at) && !slices.ContainsFunc(f.damage, func(d damage) bool { return d.covers(at.offset) }):
			problems[at.file] = fmt.Sprintf("has nothing after byte %d, where the index expects more", f.end)
		}
	}
	// The index has all that was in the others, except for the transactions.
	for _, id := range append(r.filesInUse, r.firstOpen.file) {
		if r.firstOpen.file > 0 && id >= r.firstOpen.file && r.journal.file(id) == nil {
			problems[id] = "is missing, and may have held a part of a transaction that was open or prepared"
		}
	}
	for _, id := range slices.Sorted(maps.Keys(problems)) {
		r.dir.lossf("%s %s", r.journal.pathOf(id), problems[id])
	}
	if r.last == (location{}) {
		return
	}
	// Classic deletes no file from that of the checkpoint on.
	previous := r.last.file
	for _, f := range r.journal.files {
		if f.id > r.last.file && (f.id > previous+1 || r.journal.file(previous) == nil) {
			r.dir.lossf("files before %s are missing, and the index does not cover them: they were removed, and their messages are lost, "+
				"or %s is an old copy, and should be moved away", f.path, r.indexPath)
		}
		previous = max(previous, f.id)
	}
}

// guessContents describes what can still be made out of a damaged batch.
func (r *recovery) guessContents(f *journalFile, d damage) string {
	const mostBytes = 8 << 20
	data, err := r.journal.peek(f, d.from, min(int(d.to-d.from), mostBytes))
	if err != nil || len(data) < batchHeaderSize {
		return ""
	}
	records, _ := decodeBatch(nil, data[batchHeaderSize:], d.from)
	var seen []string
	for _, r := range records {
		if what := contents[r.kind]; what != "" {
			seen = append(seen, strings.Join(strings.Fields(fmt.Sprintf("%s %.200s %.200s", what, r.id, cmp.Or(r.subscription, r.destination.Name))), " "))
		}
	}
	if len(seen) == 0 {
		return ""
	}
	return "; it seems to have held: " + strings.Join(firstFew(seen), ", ")
}

var contents = map[kind]string{
	kindAdd: "send", kindRemove: "ack", kindPrepare: "prepare", kindCommit: "commit", kindRollback: "rollback",
	kindRemoveDestination: "removal of", kindSubscription: "start or end of subscription", kindAddJob: "job", kindRemoveJob: "end of job",
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

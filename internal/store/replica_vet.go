package store

import "fmt"

const (
	// MaxEntryBytes is the most that an entry may hold, or make a store write.
	MaxEntryBytes = 1 << 30
	// maxRefBytes bounds the keys that one operation writes for one ref.
	maxRefBytes = 128
)

// Vet returns an error for an entry that would fail the store if it were applied
// next. It changes nothing, so a leader can keep such an entry out of the log,
// where it would fail every copy.
func (s *Store) Vet(entry []byte) error {
	if err := s.db.Acquire(); err != nil {
		return err
	}
	defer s.db.Release()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	v := validator{applier: s.applier, size: int64(len(entry))}
	d := decoder{rest: entry}
	if version := d.uint(); version != batchVersion {
		return fmt.Errorf("%w: it has version %d, not %d", ErrImpossible, version, batchVersion)
	}
	for len(d.rest) > 0 {
		if err := v.operation(&d); err != nil {
			return s.db.Explain(err)
		}
	}
	switch {
	case d.err != nil:
		return fmt.Errorf("%w: %w", ErrImpossible, d.err)
	case v.size > MaxEntryBytes:
		return fmt.Errorf("%w: %d MiB is too much to replicate at once", ErrImpossible, v.size>>20)
	}
	return nil
}

// A validator reads one entry as [applier.applyOperation] would, but writes nothing. It takes no
// body to be freed during the entry.
type validator struct {
	applier *applier
	size    int64
	put     map[BodyID]bool
}

func (v *validator) operation(d *decoder) error {
	v.size += maxRefBytes
	switch op := d.uint(); op {
	case opAdd:
		refs, message := v.refs(d), v.message(d)
		if len(refs) > 0 && refs[0].Body != 0 {
			v.putBody(refs[0].Body)
		} else if len(refs) > 1 {
			v.size += int64(len(refs)-1) * int64(len(message))
		}
	case opStage:
		v.putBody(BodyID(d.uint()))
		v.message(d)
	case opLink:
		id := BodyID(d.uint())
		v.refs(d)
		return v.link(id)
	case opMove:
		id := BodyID(d.uint())
		v.size += int64(len(v.refs(d))) * int64(len(v.message(d)))
		return v.link(id)
	case opPutQueue:
		d.queue()
	case opKeep:
		d.past()
		v.message(d)
	case opRename:
		_, _ = d.uint(), d.queue()
	case opDropQueue, opDropIfEmpty, opUnstage:
		d.uint()
	case opSetDeliveryMark, opSetFloor:
		_, _ = d.uint(), d.uint()
	case opRemove, opSetRedeliveries:
		d.ref()
	case opPutBranch:
		d.branch()
	case opDeleteBranch:
		d.xid()
	case opPutTrouble:
		_, _ = d.uint(), d.take(d.uint())
	case opRemember:
		_, _ = d.fingerprint(), d.int()
	default:
		return fmt.Errorf("%w: it holds the unknown operation %d", ErrImpossible, op)
	}
	return nil
}

func (v *validator) refs(d *decoder) []Ref {
	refs := v.applier.decodeRefs(d)
	v.size += int64(len(refs)) * maxRefBytes
	return refs
}

func (v *validator) message(d *decoder) []byte {
	d.uint() // its sequence
	return d.message()
}

func (v *validator) putBody(id BodyID) {
	if v.put == nil {
		v.put = make(map[BodyID]bool)
	}
	v.put[id] = true
}

func (v *validator) link(id BodyID) (err error) {
	stored := v.put[id]
	if !stored {
		_, stored, err = v.applier.findBody(id)
	}
	if err == nil && (!stored || id == 0) {
		err = fmt.Errorf("%w: link to body %d, which is not stored", ErrImpossible, id)
	}
	return err
}

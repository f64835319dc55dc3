package replica

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/amqd/amqd/internal/store"
)

// CheckSingle refuses a node's data directory to a single broker. Its store may
// lack what is only in the log, and any change would set it apart from the group.
func CheckSingle(dir store.Options) error {
	dir = Options{Store: dir}.withDefaults().Store
	id, err := readIdentity(dir)
	if err == nil && id != nil && id.Group != "" {
		err = fmt.Errorf("it belongs to node %q of group %s; restore the replication setting, or leave the group for good with \"amqd cluster detach\"",
			id.ID, id.Group)
	}
	if err != nil {
		return fmt.Errorf("the data directory %s is not a single broker's: %w", dir.Dir, err)
	}
	return nil
}

// Detach turns a stopped node's data directory into a single broker's, with all
// that its log holds. The caller holds the directory's lock. If the log is
// damaged, Detach goes on without the rest of it, and says so in lost.
func Detach(dir store.Options) (lost string, err error) {
	dir = Options{Store: dir}.withDefaults().Store
	id, err := readIdentity(dir)
	if err != nil && !errors.Is(err, errBadIdentity) {
		return "", err
	}
	if err == nil && (id == nil || id.Group == "") {
		return "", fmt.Errorf("%s is not in a group", dir.Dir)
	}
	if err := store.ResumeInstall(dir); err != nil {
		return "", err
	}
	end, err := replayLog(dir, math.MaxUint64)
	if errors.Is(err, store.ErrImpossible) { // the store has failed, and forgotten the entries before it too
		if _, err = replayLog(dir, end); err == nil {
			err = errBadEntry
		}
	}
	if errors.Is(err, errBadEntry) {
		lost = fmt.Sprintf("the changes from entry %d of the log on", end)
	} else if err != nil {
		return "", err
	}
	if err := removeJournal(dir); err != nil {
		return "", err
	}
	return lost, errors.Join(removeFile(dir, identityFile), syncDirectory(dir))
}

var errBadEntry = errors.New("the log is damaged")

// replayLog applies the entries before an index, and returns where it ended.
// Some may never have been confirmed, and for those either outcome is right.
func replayLog(dir store.Options, before uint64) (end uint64, err error) {
	s, err := store.OpenReplica(dir)
	if err != nil {
		return 0, err
	}
	defer func() { err = cmp.Or(s.Close(), err) }()
	applied, err := s.Applied()
	if err != nil {
		return 0, err
	}
	log, err := store.OpenLog(dir)
	if err != nil {
		return applied + 1, inLog(err)
	}
	defer log.Close()
	last, whole, err := usableEnd(dir, log, applied)
	if err != nil {
		return applied + 1, inLog(err)
	}
	done := make(chan error, 1)
	for end = max(applied, foundingIndex) + 1; end <= last && end < before; end++ {
		stored, err := log.Entry(end)
		l, ok := decodeEntry(end, stored)
		if !ok {
			return end, cmp.Or(inLog(err), errBadEntry)
		}
		entry, _ := effect(&l)
		s.Apply(end, entry, func(err error) { done <- err })
		if err := <-done; err != nil {
			return end, err
		}
	}
	if !whole {
		return end, errBadEntry
	}
	return end, nil
}

// usableEnd returns the last entry that may be applied to a store, and whether
// the two together hold all that the node has synced.
func usableEnd(dir store.Options, log *store.Log, applied uint64) (last uint64, whole bool, err error) {
	mark, err := log.Value(staleValue)
	if snapshot, _ := binary.Uvarint(mark); err != nil || snapshot > 0 && snapshot <= applied {
		return applied, true, err
	}
	w, witnessed, err := openWitness(dir)
	if err != nil {
		return 0, false, err
	}
	defer w.file.Close()
	_, last, err = log.Bounds()
	return last, max(last, applied) >= witnessed, err
}

// inLog tells damage to the log, which Detach can leave behind, from other errors.
func inLog(err error) error {
	if _, damaged := errors.AsType[*store.DamageError](err); damaged {
		return errBadEntry
	}
	return err
}

package replica

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/internal/store/fileutil"
)

// CheckSingle refuses a node's data directory to a single broker. Its store may
// lack what is only in the log, and any change would set it apart from the group.
func CheckSingle(dir store.Options) error {
	dir = Options{Store: dir}.withDefaults().Store
	id, err := readIdentity(dir)
	if err == nil && id != nil && id.Group != "" {
		err = fmt.Errorf("it belongs to node %q of group %s; restore the replication setting, "+
			"or leave the group for good with \"amqd cluster detach\"",
			id.ID, id.Group)
	}
	if err != nil {
		return fmt.Errorf("the data directory %s is not a single broker's: %w", dir.Dir, err)
	}
	return nil
}

// interruptedDetach keeps a node out of its group once its store may hold what the group never committed.
const interruptedDetach = "\"amqd cluster detach\" has not finished on it"

// Detach turns a stopped node's data directory into a single broker's, with all
// that its log holds. The caller holds the directory's lock.
//
// Before it changes anything it asks for consent, and tells what the node is
// known to lack. It returns what else turned out to be lost.
func Detach(dir store.Options, consent func(lacks []string) error) (lost string, err error) {
	dir = Options{Store: dir}.withDefaults().Store
	id, err := readIdentity(dir)
	if err != nil && !errors.Is(err, errBadIdentity) {
		return "", err
	}
	if err == nil && (id == nil || id.Group == "") {
		return "", fmt.Errorf("%s is not in a group", dir.Dir)
	}
	from, to, lacks, err := findReplayable(dir)
	if err != nil {
		return "", err
	}
	if err := consent(append(lacks, id.possibleGaps()...)); err != nil {
		return "", err
	}
	if id != nil && id.Damage == "" {
		id.Damage = interruptedDetach
		if err := writeIdentity(dir, id); err != nil {
			return "", err
		}
	}
	end, err := replayLog(dir, from, to)
	if errors.Is(err, store.ErrImpossible) { // the store has failed, and forgotten the entries before it too
		lost = fmt.Sprintf("the changes from entry %d of the log on, since that cannot be applied", end)
		_, err = replayLog(dir, from, end)
	}
	if err == nil {
		err = store.MarkSingle(dir)
	}
	if err == nil {
		err = removeLogStore(dir)
	}
	if err != nil {
		return "", err
	}
	return lost, errors.Join(removeFile(dir, identityFile), fileutil.SyncDirectory(dir.FS, dir.Dir))
}

// possibleGaps says what a node may lack even though its store and log look whole. id may be nil.
func (id *identity) possibleGaps() (lacks []string) {
	if id == nil {
		return nil
	}
	if self, _ := id.Members.find(id.member()); !self.Voter {
		lacks = append(lacks, "what it had yet to catch up on, since it had no vote")
	}
	if id.Damage != "" && id.Damage != interruptedDetach {
		lacks = append(lacks, "what was damaged: "+id.Damage)
	}
	return lacks
}

var errBadEntry = errors.New("the log is damaged")

// findReplayable returns the entries in [from, to) that the store lacks and the log can supply.
func findReplayable(dir store.Options) (from, to uint64, lacks []string, err error) {
	applied, err := appliedIn(dir)
	if err != nil {
		return 0, 0, nil, err
	}
	if applied < foundingIndex {
		return 0, 0, nil, fmt.Errorf("%s has no copy of the group's store, which is lost or never arrived; detach another node", dir.Dir)
	}
	from = applied + 1
	log, err := openLog(dir)
	to = from
	if err == nil {
		defer log.Close()
		to, err = usableEnd(dir, log, applied)
	}
	if errors.Is(asBadEntry(err), errBadEntry) {
		return from, to, []string{fmt.Sprintf("the changes from entry %d on, since its log is damaged or incomplete", to)}, nil
	}
	return from, to, nil, err
}

// appliedIn returns the index of a store's last entry, and creates no store.
func appliedIn(dir store.Options) (uint64, error) {
	if err := store.ResumeInstall(dir); err != nil {
		return 0, err
	}
	if found, err := store.Exists(dir); !found {
		return 0, err
	}
	s, err := store.OpenReplica(dir)
	if err != nil {
		return 0, err
	}
	applied, err := s.Applied()
	return applied, cmp.Or(err, s.Close())
}

// usableEnd returns the first entry that cannot be applied to a store. It fails
// with errBadEntry if the node has known of more.
func usableEnd(dir store.Options, log *diskLog, applied uint64) (end uint64, err error) {
	end = applied + 1
	stale, err1 := log.Value(staleValue)
	owner, err2 := log.Value(ownerValue)
	_, last, err3 := log.Bounds()
	marker, syncedTo, err4 := openSyncMark(dir)
	if err4 == nil {
		defer marker.file.Close()
	}
	snapshot, _ := binary.Uvarint(stale)
	if err := cmp.Or(err1, err2, err3, err4); err != nil || snapshot > 0 && snapshot <= applied {
		return end, err
	}
	for ; end <= last; end++ {
		if _, err := readEntry(log, end); err != nil {
			return end, err
		}
	}
	if owner == nil || end <= max(syncedTo, snapshot) {
		return end, errBadEntry
	}
	return end, nil
}

func readEntry(log *diskLog, index uint64) ([]byte, error) {
	stored, err := log.Entry(index)
	l, ok := decodeEntry(index, stored)
	if !ok {
		return nil, cmp.Or(err, errBadEntry)
	}
	entry, _ := storeEntryOf(&l)
	return entry, nil
}

// replayLog applies the entries in [from, to), and returns where it ended. Some
// may never have been confirmed, and for those either outcome is right.
func replayLog(dir store.Options, from, to uint64) (end uint64, err error) {
	if from == to {
		return to, nil // the log may not even open
	}
	s, err := store.OpenReplica(dir)
	if err != nil {
		return 0, err
	}
	defer func() { err = cmp.Or(err, s.Close()) }()
	applied, err := s.Applied() // past from, after an attempt that failed
	if err != nil {
		return 0, err
	}
	log, err := openLog(dir)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	for end = applied + 1; end < to; end++ {
		entry, err := readEntry(log, end)
		if err == nil {
			err = s.Apply(end, entry)
		}
		if err != nil {
			return end, err
		}
	}
	return end, nil
}

// asBadEntry tells damage to the log, which Detach can leave behind, from other errors.
func asBadEntry(err error) error {
	if _, damaged := errors.AsType[*engine.DamageError](err); damaged {
		return errBadEntry
	}
	return err
}

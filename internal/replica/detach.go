package replica

import (
	"errors"
	"fmt"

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
	s, err := store.OpenReplica(dir)
	if err != nil {
		return "", err
	}
	err = replayLog(dir, s)
	if damage, ok := errors.AsType[*store.DamageError](err); ok && s.Err() == nil {
		lost, err = "the changes that were only in "+damage.File+" or after it", nil
	} else if errors.Is(err, errBadEntry) {
		lost, err = err.Error(), nil
	}
	if err := errors.Join(err, s.Close()); err != nil {
		return "", err
	}
	if err := removeJournal(dir); err != nil {
		return "", err
	}
	return lost, errors.Join(removeFile(dir, identityFile), syncDirectory(dir))
}

var errBadEntry = errors.New("the changes from a damaged entry of the log on")

// replayLog also applies entries that were never confirmed. Their senders were
// told nothing, so either outcome is right.
func replayLog(dir store.Options, s *store.Store) error {
	applied, err := s.Applied()
	if err != nil {
		return err
	}
	log, err := store.OpenLog(dir)
	if err != nil {
		return err
	}
	defer log.Close()
	_, last, err := log.Bounds()
	if err != nil {
		return err
	}
	var term uint64
	done := make(chan error, 1)
	for index := max(applied, 1); index <= last; index++ {
		stored, err := log.Entry(index)
		if err != nil {
			return err
		}
		l, ok := decodeEntry(index, stored)
		switch {
		case !ok:
			return errBadEntry
		case l.Term < term:
			return nil // left over from before a snapshot
		case index > applied:
			entry, _ := effect(&l)
			s.Apply(index, entry, func(err error) { done <- err })
			if err := <-done; err != nil {
				return err
			}
		}
		term = l.Term
	}
	return nil
}

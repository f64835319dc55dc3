package store

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/amqd/amqd/internal/store/engine"
)

// A history compares the writes that a store's files hold with those that it confirmed.
// It is read before Pebble opens the store, which would delete the logs that show a loss.
type history struct {
	exists    bool         // there is a store
	known     bool         // the directory has a sound record of what it confirmed
	confirmed confirmation // or the latest write in the logs, if that is later
	reached   progress     // the last write before which none is missing
	// uncounted says that the last write has no number. The first release wrote it,
	// perhaps after a later one had run, and keeps no record of what it confirms.
	uncounted bool

	files    []string           // the tables and blob files in use
	end      engine.LogPosition // where reached ends in the logs
	readable map[string]int64   // by log, how much of it can be read
}

func readHistory(opts Options) (h history, err error) {
	h.confirmed, h.known, err = readConfirmation(opts)
	if err != nil {
		return h, err
	}
	dir := opts.FS.PathJoin(opts.Dir, storeFolder)
	fresh, err := engine.CheckManifest(opts.FS, dir)
	if err != nil || fresh {
		return h, err
	}
	h.exists = true
	tablesErr := h.readTables(opts)
	if h.files == nil && tablesErr != nil {
		return h, tablesErr
	}
	h.readable, err = engine.ReadLogs(opts.FS, dir, []byte{prefixHead}, h.noteWrite)
	return h, cmp.Or(err, tablesErr)
}

func (h *history) readTables(opts Options) error {
	s, err := openReadOnly(opts, engine.View{LogsEnd: new(engine.LogPosition)})
	if err != nil {
		return err
	}
	defer s.Close()
	h.files = s.db.FilesInUse()
	value, err := s.db.Get([]byte{prefixHead})
	h.reached = progressIn(value)
	h.uncounted = value != nil && h.reached.writes == 0
	return err
}

// noteWrite follows the writes in the logs for as long as their numbers do. Logs that
// wait to be reused hold only writes that are in the tables too.
func (h *history) noteWrite(headValue []byte, end engine.LogPosition) {
	p := progressIn(headValue)
	h.uncounted = p.writes == 0
	if p.writes == h.reached.writes+1 {
		h.reached = p
		h.end = end
	} else if p.writes > max(h.reached.writes, h.confirmed.writes) {
		h.confirmed = confirmation{progress: p} // a gap is never a torn end
	}
}

func progressIn(headValue []byte) progress {
	d := decoder{rest: headValue}
	head, _ := d.head()
	return head.progress
}

// loss returns nil if the store has every write that was confirmed.
func (h *history) loss(opts Options) *engine.DamageError {
	dir := opts.FS.PathJoin(opts.Dir, storeFolder)
	switch {
	case !h.exists && (!h.known || h.confirmed.at != 0):
		return &engine.DamageError{File: dir, Cost: h.wholeCost(), Cause: engine.ErrMissing}
	case h.exists && !h.known && len(h.readable) == 0:
		return &engine.DamageError{File: dir, Cost: engine.LogCost + ", unless the broker stopped cleanly", Cause: errors.New("its logs are missing")}
	case h.uncounted, h.reached.writes >= h.confirmed.writes:
		return nil
	}
	damage := &engine.DamageError{File: dir, Cost: h.cost()}
	damage.Cause = fmt.Errorf("a log is damaged or deleted, or the files are an older copy: they end at write %d, and %d were confirmed",
		h.reached.writes, h.confirmed.writes)
	if h.end.Name != "" {
		damage.Cause = fmt.Errorf("%w; the last sound write ends at byte %d of %s", damage.Cause, h.end.Offset, opts.FS.PathJoin(dir, h.end.Name))
	}
	return damage
}

func (h *history) cost() string {
	cost := fmt.Sprintf("the latest confirmed changes, which stored %s and removed %d",
		countOf(int64(h.confirmed.added-h.reached.added), "message"), h.confirmed.removed-h.reached.removed)
	if h.confirmed.at != 0 {
		cost += ", up to " + time.Unix(h.confirmed.at, 0).UTC().Format(time.RFC3339)
	}
	return cost
}

func (h *history) wholeCost() string {
	if h.confirmed.added <= h.confirmed.removed {
		return engine.WholeStore
	}
	// The counts leave out what was stored in format 1.
	return fmt.Sprintf("%s, with at least %s", engine.WholeStore, countOf(int64(h.confirmed.added-h.confirmed.removed), "message"))
}

func countOf(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// checkHistory refuses a store that lacks what was confirmed. The caller
// calls opened once Pebble has made durable all that it found.
func (s *Store) checkHistory() (opened func() error, err error) {
	nothing := func() error { return nil }
	if s.role == roleReplica {
		// A replica needs no such check, since its group has the confirmed writes. It is checked once,
		// when it stops being a single broker's store.
		c, known, err := readConfirmation(s.opts)
		if err != nil || known && c.at == 0 {
			return nothing, err
		}
		forget := func() error { return writeConfirmation(s.opts, confirmation{}) }
		if !known {
			return forget, nil
		}
		_, err = readWholeHistory(s.opts)
		return forget, err
	}
	if err := errors.Join(finishInstall(s.opts), finishSalvage(s.opts)); err != nil {
		return nil, err
	}
	h, err := readWholeHistory(s.opts)
	if err != nil {
		return nil, err
	}
	if h.exists && len(h.readable) == 0 {
		s.opts.Logger.Warnf("the logs in %s are missing; no change is known to have been in them", s.db.Path())
	}
	if h.uncounted {
		return s.startCounting(h)
	}
	if h.confirmed.at != 0 && h.confirmed.progress == h.reached {
		return nothing, nil
	}
	if !h.known && h.reached.writes > 0 {
		s.opts.Logger.Warnf("%s is missing or damaged, as in an unpacked backup, so nothing shows whether the store in %s has the latest changes",
			confirmedFile, s.opts.Dir)
	}
	return func() error {
		s.confirmer.report(writeConfirmation(s.opts, confirmNow(h.reached)))
		return nil
	}, nil
}

// startCounting puts a numbered write into the tables, so that from now on an older copy of the
// store, which has none, is recognised.
func (s *Store) startCounting(h history) (opened func() error, err error) {
	if h.confirmed.writes > 0 {
		s.opts.Logger.Warnf("an older amqd wrote to the store in %s last, so nothing shows whether it has the latest changes", s.opts.Dir)
		err = writeConfirmation(s.opts, confirmNow(progress{}))
	}
	return func() error {
		if err := errors.Join(s.write(pebble.NoSync), s.Flush()); err != nil {
			return err
		}
		s.confirmer.report(writeConfirmation(s.opts, confirmNow(s.applier.head.progress)))
		return nil
	}, err
}

func readWholeHistory(opts Options) (history, error) {
	h, err := readHistory(opts)
	if err != nil {
		return h, err
	}
	if damage := h.loss(opts); damage != nil {
		return h, damage
	}
	return h, nil
}

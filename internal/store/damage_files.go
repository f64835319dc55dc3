package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/amqd/amqd/internal/store/engine"
)

// recheckInterval is how often a damaged file is read again.
const recheckInterval = 10 * time.Second

// damagedFiles lists the files in which damage was found, until they are sound again or no longer in use.
type damagedFiles struct {
	mu     sync.Mutex
	byPath map[string]*engine.DamageError
	timer  *time.Timer // not nil while a recheck is scheduled or under way
}

// Damage returns an error for each file that is known to be damaged.
func (s *Store) Damage() (all []error) {
	d := &s.damaged
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(d.byPath)) {
		all = append(all, s.withRemedy(d.byPath[path]))
	}
	return all
}

// logDamage logs a damaged file once, whoever came upon it.
func (s *Store) logDamage(damage *engine.DamageError) {
	if s.readOnly {
		return
	}
	if s.role == roleReplica {
		s.db.Fail(damage) // other nodes have good copies, so nothing is read around it
	}
	d := &s.damaged
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byPath[damage.File] != nil || s.db.Err() != nil {
		return
	}
	if d.byPath == nil {
		d.byPath = make(map[string]*engine.DamageError)
	}
	d.byPath[damage.File] = damage
	s.opts.Logger.Error(s.withRemedy(damage))
	if d.timer == nil {
		d.timer = time.AfterFunc(recheckInterval, s.recheckDamage)
	}
}

func (s *Store) recheckDamage() {
	if err := s.db.Acquire(); err != nil {
		return
	}
	defer s.db.Release()
	d, disk := &s.damaged, s.opts.FS
	d.mu.Lock()
	paths := slices.Collect(maps.Keys(d.byPath))
	d.mu.Unlock()

	inUse := s.db.FilesInUse()
	gone := slices.DeleteFunc(paths, func(path string) bool {
		return slices.Contains(inUse, disk.PathBase(path)) && (s.db.Stopping() || engine.CheckFile(disk, path) != nil)
	})

	d.mu.Lock()
	defer d.mu.Unlock()
	for _, path := range gone {
		delete(d.byPath, path)
		s.opts.Logger.Infof("%s is sound again, or no longer in use", path)
	}
	d.timer = nil
	if len(d.byPath) > 0 {
		d.timer = time.AfterFunc(recheckInterval, s.recheckDamage)
	}
}

// stop needs the engine to be closed.
func (d *damagedFiles) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
}

// withRemedy adds to a report of damage what a single broker's operator can do about it.
func (s *Store) withRemedy(err error) error {
	if _, damaged := errors.AsType[*engine.DamageError](err); !damaged || s.role != roleSingle {
		return err
	}
	return fmt.Errorf("%w; %s", err, Remedy(s.opts.Dir))
}

// Remedy says what to do about damage in a single broker's data directory.
func Remedy(dir string) string {
	if strings.ContainsFunc(dir, needsQuoting) {
		dir = "'" + strings.ReplaceAll(dir, "'", `'\''`) + "'"
	}
	return "put back sound files, or restore a backup, or give up what is damaged with the broker stopped: amqd accept-loss --data " + dir
}

func needsQuoting(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-:@+", r)
}

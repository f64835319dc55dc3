// Package kahadb reads the files of an ActiveMQ Classic broker that has stopped or crashed.
//
// It finds what Classic would deliver after a restart, opens nothing for writing, and
// keeps only the place of each waiting message in memory. Where the messages go is the
// concern of internal/migrate.
//
// A store is a journal and an index. Neither is enough alone. Classic deletes journal files
// whose messages are gone, and with them the records of unsubscribes and removed destinations;
// and the index is only as new as its last checkpoint. So the reader takes the index, checks it
// against the journal, and applies what the journal has after the checkpoint. If the index is
// missing or wrong, it applies the whole journal, and says what that may cost.
package kahadb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/amqd/amqd/openwire"
)

// A Directory is what a broker left. It is for one goroutine at a time.
type Directory struct {
	Topics   []openwire.Destination
	Backlogs []*Backlog // the queues by name, and then the durable subscriptions
	Branches []*Branch

	// Losses say what is damaged or missing, and what that cost. Notes are worth knowing, but are no loss.
	Losses, Notes []string

	path      string
	files     *openFile
	wire      *unmarshaller
	scheduler *scheduler // nil if there is none
	locks     []*os.File
	folders   map[string]string // how each looked before it was read
}

// Options adjust Open.
type Options struct {
	// IndexPath is KahaDB's indexDirectory, if its index is not beside its journal.
	IndexPath string
}

// Open reads a broker's data directory, or its KahaDB, mKahaDB or scheduler folder.
// Until Close it shares Classic's lock files, so that a broker that starts meanwhile waits.
func Open(ctx context.Context, path string, opts Options) (*Directory, error) {
	found, err := findStores(path)
	if err != nil {
		return nil, err
	}
	d := &Directory{
		Losses: found.losses, Notes: found.notes,
		path: path, files: new(openFile), wire: newUnmarshaller(), folders: map[string]string{},
	}
	if err := d.read(ctx, found, opts); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close releases the files and locks.
func (d *Directory) Close() {
	d.files.close()
	for _, lock := range d.locks {
		lock.Close()
	}
}

func (d *Directory) read(ctx context.Context, found *layout, opts Options) error {
	for _, folder := range found.folders() {
		if err := d.claim(folder); err != nil {
			return err
		}
	}
	var stores []*store
	for _, folder := range found.stores {
		s, err := d.readStore(ctx, folder, found.indexFolder(folder, opts.IndexPath))
		if err != nil {
			return err
		}
		stores = append(stores, s)
	}
	isThere := func(s *store) bool {
		return s.indexExists && strings.HasPrefix(s.indexPath, filepath.Clean(opts.IndexPath))
	}
	if opts.IndexPath != "" && !slices.ContainsFunc(stores, isThere) {
		return fmt.Errorf("%s has no KahaDB index, which is a file named %s", opts.IndexPath, storeIndexName)
	}
	if found.transactions != "" {
		if err := d.finishLocalBranches(ctx, found.transactions, stores); err != nil {
			return err
		}
	}
	for _, s := range stores {
		s.dropMissing()
	}
	d.listBranches(stores)
	d.listBacklogs(stores)
	d.orderBranches()
	if found.scheduler != "" {
		if err := d.readScheduler(ctx, found.scheduler); err != nil {
			return err
		}
	}
	return d.Unchanged()
}

// claim refuses a folder that a broker has locked, and notes how it looks.
func (d *Directory) claim(folder string) error {
	lock, err := os.Open(filepath.Join(folder, "lock"))
	if err == nil {
		d.locks = append(d.locks, lock)
		err = shareLock(lock)
	}
	switch {
	case errors.Is(err, ErrInUse):
		return fmt.Errorf("%s is %w, which holds %s; stop that broker and its standbys, or migrate from its tcp:// address", d.path, err, lock.Name())
	case err != nil && !errors.Is(err, os.ErrNotExist):
		return fmt.Errorf("cannot tell whether a broker uses %s: %w", folder, err)
	}
	d.folders[folder], err = describeFiles(folder)
	return err
}

// ErrInUse is wrapped by the error for a directory that a broker is using.
var ErrInUse = errors.New("in use by a running broker")

// Unchanged reports an error if a broker has written to the directory since Open.
// Locks do not rule that out: Classic deletes its lock file as it stops, and can run without one.
func (d *Directory) Unchanged() error {
	for folder, before := range d.folders {
		now, err := describeFiles(folder)
		if err != nil {
			return err
		}
		if now != before {
			return fmt.Errorf("%s is %w: its files changed while they were read; stop that broker", folder, ErrInUse)
		}
	}
	return nil
}

// describeFiles lists the sizes and times of Classic's files in a folder.
func describeFiles(folder string) (string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return "", err
	}
	var list strings.Builder
	for _, entry := range entries {
		name := entry.Name()
		if _, isJournal := journalFileID(name); !isJournal && name != storeIndexName && name != schedulerIndexName {
			continue
		}
		info, err := os.Stat(filepath.Join(folder, name))
		if err != nil {
			return "", err
		}
		fmt.Fprintln(&list, name, info.Size(), info.ModTime().UnixNano())
	}
	return list.String(), nil
}

func (d *Directory) lossf(format string, args ...any) {
	d.Losses = append(d.Losses, fmt.Sprintf(format, args...))
}

func (d *Directory) notef(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}

// Path returns the directory as Open was given it.
func (d *Directory) Path() string { return d.path }

func compareNames(a, b openwire.Destination) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
}

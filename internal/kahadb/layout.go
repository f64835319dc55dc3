package kahadb

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	storeIndexName     = "db.data"
	schedulerIndexName = "scheduleDB.data"
	transactionsFolder = "txStore"
	schedulerFolder    = "scheduler"

	// searchDepth reaches a store of mKahaDB's from where Classic is installed: data/BROKER/mKahaDB/QUEUE.
	searchDepth = 4
)

// ignoredFolders hold nothing that Classic recovers, though most have files like a journal's.
var ignoredFolders = []string{"tmp_storage", "data-archive", "legacySchedulerStore", "lost+found"}

// A layout is where one broker's stores are.
type layout struct {
	stores       []string // KahaDB's folder, or those of mKahaDB
	multi        bool     // they are mKahaDB's
	transactions string   // mKahaDB's txStore
	scheduler    string

	losses, notes []string
}

// A search is all that was seen under a directory.
type search struct {
	plain, members, transactions, schedulers []string
	other                                    string // describes a store that is not KahaDB
	visited                                  map[string]bool
}

func findStores(path string) (*layout, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there is no directory %s", path)
	case err != nil:
		return nil, err
	case !info.IsDir():
		return nil, fmt.Errorf("%s is a file; give Classic's data directory or its KahaDB folder", path)
	case isFolder(filepath.Join(path, "..", transactionsFolder)):
		return nil, fmt.Errorf("%s is one part of an mKahaDB, whose transactions span them all; give %s", path, filepath.Join(path, ".."))
	}
	s := &search{visited: map[string]bool{}}
	if err := s.visit(path, searchDepth); err != nil {
		return nil, err
	}
	return s.layout(path)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// visit follows symbolic links, as operators put stores on other disks with them.
func (s *search) visit(folder string, depth int) error {
	target, err := filepath.EvalSymlinks(folder)
	if err != nil || s.visited[target] {
		return err
	}
	s.visited[target] = true
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	s.classify(folder, entries)
	for _, entry := range entries {
		name, below := entry.Name(), filepath.Join(folder, entry.Name())
		if depth == 0 || strings.HasPrefix(name, ".") || slices.Contains(ignoredFolders, name) || !isFolder(below) {
			continue
		}
		// amqd's own store is in KahaDB's folder, and private to its user.
		if name == "amqd" && (slices.Contains(s.plain, folder) || isFolder(filepath.Join(folder, transactionsFolder))) {
			continue
		}
		if err := s.visit(below, depth-1); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) classify(folder string, entries []os.DirEntry) {
	has := func(pattern string) bool {
		return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
			matches, _ := filepath.Match(pattern, e.Name()) // the patterns are constants
			return matches
		})
	}
	hasJournal := slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		_, ok := journalFileID(e.Name())
		return ok
	})
	switch name := filepath.Base(folder); {
	case has("dirty.index") || has(strings.Repeat("[0-9a-f]", 16)+".log"):
		s.other = folder + " is a LevelDB store"
	case has("service.properties") || has("log-*.dat"):
		s.other = folder + " belongs to a JDBC store"
	case has("activemq-data-*.amq"):
		s.other = folder + " is the journal of ActiveMQ Artemis"
	case has("tmpDB.data"):
	case has(schedulerIndexName) || hasJournal && name == schedulerFolder && !has(storeIndexName):
		s.schedulers = append(s.schedulers, folder)
	case !hasJournal:
		if has(storeIndexName) && s.other == "" {
			s.other = folder + " has KahaDB's index without its journal, the files db-N.log"
		}
	case name == transactionsFolder:
		s.transactions = append(s.transactions, folder)
	case strings.Contains(name, "#") || isFolder(filepath.Join(folder, "..", transactionsFolder)):
		s.members = append(s.members, folder) // mKahaDB names them like queue#3a#2f#2forders
	default:
		s.plain = append(s.plain, folder)
	}
}

func (s *search) layout(path string) (*layout, error) {
	brokers := slices.Clone(s.plain)
	for _, folder := range s.transactions {
		brokers = append(brokers, filepath.Dir(folder))
	}
	if len(s.transactions) == 0 && len(s.members) > 0 {
		brokers = append(brokers, filepath.Dir(s.members[0]))
	}
	switch {
	case len(brokers) == 2 && filepath.Clean(brokers[0]) == brokers[1]:
		return nil, fmt.Errorf("%s holds both a KahaDB and an mKahaDB; give a copy that has only the one that Classic used last: "+
			"the files db-N.log and db.data, or the folders", brokers[1])
	case len(brokers) > 1:
		return nil, fmt.Errorf("%s holds several stores, so give the one to migrate: %s", path, strings.Join(brokers, ", "))
	case len(s.schedulers) > 1:
		return nil, fmt.Errorf("%s holds several schedulers, so migrate the store's folder and then one of these: %s", path, strings.Join(s.schedulers, ", "))
	case len(brokers) == 0 && s.other != "":
		return nil, fmt.Errorf("%s, which amqd cannot read; start that broker, and migrate from its tcp:// address", s.other)
	case len(brokers)+len(s.schedulers) == 0:
		return nil, fmt.Errorf("%s holds no KahaDB store, which has files named db-N.log; give the directory of Classic's persistenceAdapter, "+
			"or if that is JDBC, start Classic and migrate from its tcp:// address", path)
	}
	l := &layout{stores: slices.Concat(s.plain, s.members), multi: len(s.plain) == 0}
	if len(s.transactions) > 0 {
		l.transactions = s.transactions[0]
	} else if len(s.members) > 0 {
		return nil, fmt.Errorf("%s is part of an mKahaDB whose folder %s is not under %s; give a directory that has both", s.members[0], transactionsFolder, path)
	}
	if len(s.schedulers) > 0 {
		l.scheduler = s.schedulers[0]
	}
	switch {
	case len(brokers) == 0 && l.scheduler != path:
		l.losses = append(l.losses, fmt.Sprintf("%s has only the scheduler's jobs; the messages are in a database, or in the directory of Classic's persistenceAdapter", path))
	case l.scheduler == "":
		for _, folder := range schedulersNear(path) {
			l.notes = append(l.notes, fmt.Sprintf("scheduled jobs are kept in %s, outside this directory; if they are this broker's, migrate from there too", folder))
		}
	}
	return l, nil
}

// schedulersNear looks where Classic's defaults put the scheduler of a KahaDB folder.
func schedulersNear(path string) []string {
	parent := filepath.Join(path, "..")
	folders := []string{filepath.Join(parent, schedulerFolder)}
	entries, _ := os.ReadDir(parent) // the caller need not be allowed to see it
	for _, entry := range entries {
		folders = append(folders, filepath.Join(parent, entry.Name(), schedulerFolder))
	}
	return slices.DeleteFunc(folders, func(folder string) bool {
		_, err := os.Stat(filepath.Join(folder, schedulerIndexName))
		return err != nil
	})
}

// folders lists those that may have a lock, or files that are read.
func (l *layout) folders() []string {
	folders := slices.Clone(l.stores)
	if l.transactions != "" {
		folders = append(folders, l.transactions, filepath.Dir(l.transactions))
	}
	if l.scheduler != "" {
		folders = append(folders, l.scheduler)
	}
	return folders
}

func (l *layout) indexFolder(store, indexPath string) string {
	if l.multi && indexPath != "" {
		if own := filepath.Join(indexPath, filepath.Base(store)); isFolder(own) {
			return own
		}
		return store
	}
	return cmp.Or(indexPath, store)
}

package auth

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

// pollEvery is how often Follow looks at the files.
const pollEvery = time.Second

// OnFileChange has f called whenever the realm has read again the files that
// JAAS marks with reload=true, or a directory's keys, with the error if it has kept the old users.
// Set it before the first login.
func (r *Realm) OnFileChange(f func(error)) { r.onFileChange = f }

// Follow applies changes to those files until ctx ends, so that a removal need
// not wait for somebody to log in. It reads a file only once that has stayed the
// same for a moment, as it may be half written. It also follows the permissions and the users in a directory.
func (r *Realm) Follow(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { r.followDirectory(ctx) })
	following.Go(func() { r.followUsers(ctx) })
	ticks := time.Tick(pollEvery)
	var seen string
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		versions := fileVersions(r.current.Load().logins.watched)
		if versions == seen {
			r.followFiles()
		}
		seen = versions
	}
}

// followFiles reloads if one of the files has changed.
func (r *Realm) followFiles() {
	watched := r.current.Load().logins.watched
	if len(watched) == 0 {
		return
	}
	changed, err := r.reloadIfChanged(watched)
	if err != nil {
		r.logger.WithError(err).Warn("the login files changed but cannot be read; the old users stay")
	}
	if changed && r.onFileChange != nil {
		r.onFileChange(err)
	}
}

// reloadIfChanged takes the versions before the reading, so a change during it is noticed next time.
func (r *Realm) reloadIfChanged(watched []string) (changed bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	versions := fileVersions(watched)
	if versions == r.versions {
		return false, nil
	}
	r.versions = versions
	return true, r.reloadLocked(r.settings, nil)
}

func fileVersions(paths []string) string {
	var versions strings.Builder
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&versions, path, info.ModTime().UnixNano(), info.Size())
		}
	}
	return versions.String()
}

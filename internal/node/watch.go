package node

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/textfile"
)

// Files are polled, since a notice about a path misses the swap of a link above it,
// and none comes from a network file system.
const (
	lookEvery = time.Second
	// shrunkLooks is how many looks must find a file unchanged that has become shorter.
	// The first part of a YAML file or of a list of certificates is valid too.
	shrunkLooks = 5
)

// A fileWatch tells when files have changed, and then stayed the same for long enough to be whole.
type fileWatch struct {
	seen  textfile.Versions // at the last look, if they differed from those that were read
	looks int               // that have found them so since
}

// hasSettled looks at the files that were last read. Those in force differ from them after a failure.
func (w *fileWatch) hasSettled(read, inForce textfile.Versions) bool {
	now := read.Now()
	switch {
	case maps.Equal(now, read):
		*w = fileWatch{}
		return false
	case !maps.Equal(now, w.seen):
		*w = fileWatch{seen: now}
		return false
	}
	w.looks++
	for path, version := range now {
		if version.Size < inForce[path].Size {
			return w.looks >= shrunkLooks
		}
	}
	return true
}

// watchKeys reloads the certificates when their files change, until ctx ends.
func (n *Node) watchKeys(ctx context.Context) {
	var watch fileWatch
	var refused textfile.Versions // so that bad files are reported once
	for sleep(ctx, lookEvery) {
		files := n.keys.Load().files
		settled := watch.hasSettled(files, files)
		if !settled {
			refused = nil
		} else if !maps.Equal(watch.seen, refused) {
			n.withReloadsHeld(func() {
				if done := n.reloadKeysLocked(); !done {
					refused = watch.seen
				}
			})
		}
	}
}

// watchSettings reloads when the files of the settings change and the setting watch is on, until ctx ends.
func (n *Node) watchSettings(ctx context.Context) {
	var watch fileWatch
	var due time.Time
	for sleep(ctx, n.lookPeriod()) {
		settings := n.config().Watch
		if settings == nil || watch.seen == nil && time.Now().Before(due) {
			continue
		}
		due = time.Now().Add(settings.Period)
		var read textfile.Versions
		n.withReloadsHeld(func() { read = n.lastRead })
		if watch.hasSettled(read, config.Files(*n.config())) {
			n.withReloadsHeld(func() { n.reloadSettledLocked(watch.seen) })
		}
	}
}

// lookPeriod is never long, since a reload may shorten the setting, and a change is checked again soon.
func (n *Node) lookPeriod() time.Duration {
	const least = 10 * time.Millisecond
	if settings := n.config().Watch; settings != nil {
		return min(max(settings.Period, least), lookEvery)
	}
	return lookEvery
}

// reloadSettledLocked reloads, unless a file was written again while it was read.
func (n *Node) reloadSettledLocked(settled textfile.Versions) {
	next, err := n.options.Read()
	if err == nil && next.Watch == nil { // if a part of the file is missing, nothing would notice the rest
		err = withOrigin(config.SourceOf(*n.config(), "watch").String(),
			errors.New("watch was in force, and the new settings lack it; if that is meant, run amqd reload"))
	}
	if err == nil {
		err = config.CheckWatched(*n.config(), next).Err()
	}
	if !maps.Equal(settled.Now(), settled) {
		return
	}
	_, _ = n.reloadLocked(next, err) // which logs the outcome
	if len(config.Files(next)) == 0 {
		n.lastRead = settled // a program's Read may return nothing with its error
	}
}

// sleep reports whether the time has passed before the end of ctx.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

package auth

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/auth/directory"
)

// A permission check never waits for a directory, but reads what that last said of the user.
// The realm asks again in the background, for as long as some principal has that answer.

const (
	recheckEvery = time.Minute
	// recheckFailures in a row show that a directory is down, and its other users wait for the next round.
	recheckFailures = 3
)

// A directoryLogin says which directory was asked for which name.
type directoryLogin struct{ rules, servers, name string }

// A directoryAnswer is what a directory last said of a user.
type directoryAnswer struct {
	login directoryLogin
	user  atomic.Pointer[directory.User] // nil, for good, once the user is gone
}

// directoryUsers holds the answers that principals have. A principal is never
// closed, so the garbage collector is what finds that an answer is no longer needed.
type directoryUsers struct {
	mu      sync.Mutex
	answers map[directoryLogin][]weak.Pointer[directoryAnswer]
}

// share returns an equal answer that is held already, or else holds this one.
func (u *directoryUsers) share(answer *directoryAnswer) *directoryAnswer {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, held := range u.pruneLocked(answer.login) {
		if held.user.Load().Equal(*answer.user.Load()) {
			return held
		}
	}
	if u.answers == nil {
		u.answers = map[directoryLogin][]weak.Pointer[directoryAnswer]{}
	}
	u.answers[answer.login] = append(u.answers[answer.login], weak.Make(answer))
	return answer
}

// inUse returns the answers that may still change, by login.
func (u *directoryUsers) inUse() map[directoryLogin][]*directoryAnswer {
	u.mu.Lock()
	defer u.mu.Unlock()
	all := map[directoryLogin][]*directoryAnswer{}
	for login := range u.answers {
		if answers := u.pruneLocked(login); len(answers) > 0 {
			all[login] = answers
		}
	}
	return all
}

// pruneLocked forgets a login's answers that nobody has or whose user is gone, and returns the others.
func (u *directoryUsers) pruneLocked(login directoryLogin) (left []*directoryAnswer) {
	var kept []weak.Pointer[directoryAnswer]
	for _, held := range u.answers[login] {
		if answer := held.Value(); answer != nil && answer.user.Load() != nil {
			kept, left = append(kept, held), append(left, answer)
		}
	}
	if kept == nil {
		delete(u.answers, login)
	} else {
		u.answers[login] = kept
	}
	return left
}

// update gives answers a new user, or nil, and reports whether that has changed any.
func (u *directoryUsers) update(answers []*directoryAnswer, user *directory.User) (changed bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, answer := range answers {
		was := answer.user.Swap(user)
		changed = changed || user == nil || !user.Equal(*was)
	}
	return changed
}

// followUsers rechecks the directories' users when that is due, until ctx ends.
func (r *Realm) followUsers(ctx context.Context) {
	ticks := time.Tick(pollEvery)
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		reloaded := r.usersAreDue.Swap(false)
		if reloaded || time.Since(last) >= recheckEvery {
			r.recheckUsers(ctx)
			last = time.Now()
		}
	}
}

// recheckUsers asks about one user at a time, which leaves the directory to those who log in.
func (r *Realm) recheckUsers(ctx context.Context) {
	changed := false
	failures := map[directoryLogins]int{}
	for login, answers := range r.directoryUsers.inUse() {
		d := r.current.Load().logins.directoryOf(login)
		if d == nil || failures[d] >= recheckFailures {
			continue
		}
		user, err := d.Recheck(ctx, login.name, *answers[len(answers)-1].user.Load())
		now := &user
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, directory.ErrRefused):
			now = nil
		case err != nil:
			failures[d]++
			r.uncheckedUsers.Warn(r.logger, "a connected user cannot be looked up in the directory, and keeps its rights",
				logrus.Fields{"user": login.name, logrus.ErrorKey: err})
			continue
		}
		failures[d] = 0
		changed = r.directoryUsers.update(answers, now) || changed
	}
	if !changed {
		return
	}
	r.mu.Lock()
	r.current.Store(new(*r.current.Load())) // so that each principal works out its access again
	r.mu.Unlock()
	if r.onDirectoryChange != nil {
		r.onDirectoryChange("users in the directory")
	}
}

// directoryOf returns the directory that has admitted a login, or nil if a reload has left that in doubt.
// Another with the same rules may have another person of that name.
func (l *logins) directoryOf(login directoryLogin) directoryLogins {
	alike := slices.DeleteFunc(slices.Clone(l.directories), func(d directoryLogins) bool { return d.Rules() != login.rules })
	for _, d := range alike {
		if d.Servers() == login.servers || len(alike) == 1 {
			return d
		}
	}
	return nil
}

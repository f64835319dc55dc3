package broker

import (
	"container/list"
	"regexp"
	"slices"
	"time"

	"github.com/amqd/amqd/broker/internal/slow"
)

const (
	// maxAbsentWorkers bounds the workers without a consumer that one queue remembers.
	maxAbsentWorkers = 1024
	// maxWorkerSearch is among how many absent workers a new consumer looks for one of its own connection.
	maxWorkerSearch = 8
	// maxOverlap is how much earlier the broker may hear of a worker's new
	// consumer than of the end of its old one, when they are on different connections.
	maxOverlap = 250 * time.Millisecond
)

// A worker is what a rate is measured for: one consumer, and those that take its place. Spring under a
// transaction manager opens one for each receive, and none of them lives long enough to be judged alone.
//
// A worker whose consumer closes is absent. The next consumer of the same application takes it up, with its measurements
// and episodes. Consumers that are open together have a worker each, so a quick one never hides a slow one.
type worker struct {
	app      *application
	qc       *queueConsumer // the latest, which is detached while the worker is absent
	rate     slow.RateCheck
	episodes openEpisodes
	killed   bool

	absence *list.Element // its place in workers.absent, or nil
	leftAt  time.Time
}

// An applicationKey tells which consumers of a queue may follow one another.
type applicationKey struct{ name, user, selector string }

// An application is the workers of one applicationKey.
type application struct {
	key     applicationKey
	present int
	absent  []*worker // in the order that they left

	newcomer      *queueConsumer // the last that found no absent worker, while it is open
	newcomerFirst slow.Sample

	leftAt    time.Time     // when a consumer last closed
	leftWork  bool          // there was more for that one to do
	lastPause time.Duration // the time without any consumer before the last one that followed another
}

// workers has those of one queue, whose mu guards it. Opening or closing a consumer takes constant time.
type workers struct {
	applications map[applicationKey]*application
	absent       list.List // of *worker, in the order that they left
}

// generatedID matches the client ids that ActiveMQ's clients make up. They differ
// only in the last number among the connections of one connection factory.
var generatedID = regexp.MustCompile(`^(.*-\d{13,}-\d+):\d+$`)

// applicationOf returns what the connections of one pool have in common, or else the client id.
func applicationOf(clientID string) string {
	if match := generatedID.FindStringSubmatch(clientID); match != nil {
		return match[1]
	}
	return clientID
}

// assignWorkerLocked has a new consumer take up an absent worker of its application, or gives it a new one.
func (q *queue) assignWorkerLocked(qc *queueConsumer, first slow.Sample) {
	app := q.applicationLocked(qc.c)
	pause := app.endPause(first.At)
	app.present++
	w := app.workerFor(qc.c.conn)
	if w == nil {
		qc.slow.worker = &worker{app: app, qc: qc, rate: slow.NewRateCheck(first)}
		app.newcomer, app.newcomerFirst = qc, first
		return
	}
	if !app.leftWork || q.waiting == 0 || q.suspendedLocked() {
		pause = 0
	}
	q.workers.removeAbsent(w)
	w.followLocked(qc, first, pause)
}

func (q *queue) applicationLocked(c *Consumer) *application {
	if q.workers == nil {
		q.workers = &workers{applications: map[applicationKey]*application{}}
	}
	key := applicationKey{c.conn.application, c.conn.info.UserName, c.info.Selector}
	app := q.workers.applications[key]
	if app == nil {
		app = &application{key: key}
		q.workers.applications[key] = app
	}
	return app
}

// endPause returns for how long the application has had no consumer, as far as that is its habit.
// A JmsTemplate works on each message in such a pause, whereas one long pause is a restart or an outage.
func (app *application) endPause(now time.Time) (habitual time.Duration) {
	var pause time.Duration
	if app.present == 0 && len(app.absent) > 0 {
		pause = now.Sub(app.leftAt)
	}
	habitual = min(pause, app.lastPause)
	app.lastPause = pause
	return habitual
}

// workerFor returns the absent worker that was last at conn, or else the last to leave, or nil.
func (app *application) workerFor(conn *Connection) *worker {
	if len(app.absent) == 0 {
		return nil
	}
	for _, w := range slices.Backward(app.absent[max(len(app.absent)-maxWorkerSearch, 0):]) {
		if w.qc.c.conn == conn {
			return w
		}
	}
	return app.absent[len(app.absent)-1]
}

func (w *worker) followLocked(qc *queueConsumer, first slow.Sample, pause time.Duration) {
	if !w.rate.Successive() && len(w.episodes) > 0 {
		qc.q.b.slowEpisodes.list(w.episodes)
	}
	w.qc, qc.slow.worker = qc, w
	w.rate.Follow(first, pause)
}

// recentRate returns the rate of a worker whose consumers come and go, and otherwise nil.
func (w *worker) recentRate() *float64 {
	if w == nil || !w.rate.Successive() {
		return nil
	}
	return w.rate.Recent()
}

// leaveLocked follows the end of the worker's consumer. outcome is for its episodes, if they cannot go on.
func (w *worker) leaveLocked(work *Deferred, outcome SlowOutcome) {
	qc, q, app := w.qc, w.qc.q, w.app
	last := qc.c.samplePace(time.Now())
	app.present--
	app.leftAt, app.leftWork = last.At, last.Working || qc.hasWorkWaitingLocked()
	if app.newcomer == qc {
		app.newcomer = nil
	}
	if w.killed || q.dropped || outcome != SlowClosed {
		w.forgetLocked(work, outcome)
		return
	}
	w.rate.Leave(last, app.leftWork)
	if next := app.newcomer; next != nil && next.isSuccessorLocked(qc, last.At.Sub(app.newcomerFirst.At)) {
		app.newcomer = nil
		w.followLocked(next, app.newcomerFirst, 0)
		return
	}
	if !w.rate.Successive() && len(w.episodes) > 0 {
		q.b.slowEpisodes.unlist(w.episodes) // most consumers that close are gone for good
	}
	w.leftAt = last.At
	w.absence = q.workers.absent.PushBack(w)
	app.absent = append(app.absent, w)
	if q.workers.absent.Len() > maxAbsentWorkers {
		q.workers.absent.Front().Value.(*worker).forgetLocked(work, SlowClosed)
	}
}

// hasWorkWaitingLocked reports whether messages wait that are surely for qc. It reads none of them.
func (qc *queueConsumer) hasWorkWaitingLocked() bool {
	q := qc.q
	return q.waiting > 0 && !qc.filter.selective() && !q.suspendedLocked() && q.exclusive.owner == nil && q.groups.empty()
}

// isSuccessorLocked reports whether qc, which has been open for a time, was opened to follow one that closes now.
func (qc *queueConsumer) isSuccessorLocked(closing *queueConsumer, openFor time.Duration) bool {
	return openFor <= maxOverlap && qc.c.conn != closing.c.conn && len(qc.slow.worker.episodes) == 0
}

// forgetLocked ends a worker that has no consumer.
func (w *worker) forgetLocked(work *Deferred, outcome SlowOutcome) {
	all, app := w.qc.q.workers, w.app
	w.qc.endLocked(work, &w.episodes, outcome)
	if w.absence != nil {
		all.removeAbsent(w)
	}
	if app.present == 0 && len(app.absent) == 0 {
		delete(all.applications, app.key)
	}
}

// expireWorkersLocked ends the workers that have been absent for too long to be expected back.
func (q *queue) expireWorkersLocked(work *Deferred, now time.Time) {
	least := 2 * q.policy().SlowRate.CheckPeriod
	for w := range q.workers.allAbsent {
		if now.Sub(w.leftAt) >= max(least, 2*w.app.lastPause) {
			w.forgetLocked(work, SlowClosed)
		}
	}
}

// forgetWorkersLocked ends the absent workers of a queue that has no others.
func (q *queue) forgetWorkersLocked(work *Deferred, outcome SlowOutcome) {
	for w := range q.workers.allAbsent {
		w.forgetLocked(work, outcome)
	}
	q.workers = nil
}

func (all *workers) anyAbsent() bool { return all != nil && all.absent.Len() > 0 }

// allAbsent yields the absent workers in the order that they left. The one yielded may be removed.
func (all *workers) allAbsent(yield func(*worker) bool) {
	if all == nil {
		return
	}
	for place := all.absent.Front(); place != nil; {
		w := place.Value.(*worker)
		place = place.Next()
		if !yield(w) {
			return
		}
	}
}

// removeAbsent takes constant time for the first of an application's absent workers, and for its last few.
func (all *workers) removeAbsent(w *worker) {
	all.absent.Remove(w.absence)
	w.absence = nil
	app := w.app
	if len(app.absent) > 1 && app.absent[0] == w {
		app.absent[0] = nil
		app.absent = app.absent[1:]
		return
	}
	i := len(app.absent) - 1
	for app.absent[i] != w {
		i--
	}
	app.absent = slices.Delete(app.absent, i, i+1)
}

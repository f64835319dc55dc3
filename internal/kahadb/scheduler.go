package kahadb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"slices"

	"github.com/amqd/amqd/openwire"
)

const (
	// schedulerToken begins the scheduler's index from Classic 5.11 on.
	schedulerToken = "\x57\xed\x64\x2b\x1e\xe3\x47\xb3\xbe\x6d\xb7\x29\x7d\x50\x04\x09"
	// jmsScheduler has the scheduled messages. Only a plugin would make another.
	jmsScheduler = "JMS"

	jobIDProperty = "scheduledJobId"
	cronProperty  = "AMQ_SCHEDULED_CRON"
)

var errOldScheduler = errors.New("is the scheduler of a Classic before 5.11, which amqd cannot read; " +
	"start a later Classic on it once, or give only the KahaDB folder")

// A Job is a scheduled message.
type Job struct {
	ID string
	// Message has the id as its scheduledJobId, and the properties that say how it repeats.
	Message     *openwire.Message
	DueMillis   int64
	RepeatsLeft int64 // -1 is without end
}

// A scheduler is the store of jobs, which has a journal and an index of its own.
type scheduler struct {
	recovery
	jobs map[string]*job
}

type job struct {
	id               string
	at, changedAt    location // of the record that added it, and of the last that was applied
	due, delayMillis int64
	repeatsLeft      int32
	repeatsAsked     int32 // zero if the index gave the job
	isCron           bool
	inJournal        bool
}

// Jobs yields the scheduled messages, the earliest first. Any error but an [UnreadableError] ends it.
func (d *Directory) Jobs() iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		if d.scheduler == nil {
			return
		}
		byTime := func(a, b *job) int { return cmp.Or(cmp.Compare(a.due, b.due), a.changedAt.compare(b.changedAt)) }
		for _, j := range slices.SortedFunc(maps.Values(d.scheduler.jobs), byTime) {
			read, err := d.readJob(j)
			if !yield(read, err) || isFatal(err) {
				return
			}
		}
	}
}

// HasJob reports whether a job of this id is scheduled.
func (d *Directory) HasJob(id string) bool { return d.scheduler != nil && d.scheduler.jobs[id] != nil }

func (d *Directory) readJob(j *job) (Job, error) {
	m, err := d.message(d.scheduler.journal, j.at)
	if err != nil {
		return Job{}, err
	}
	properties, err := m.Properties()
	if err == nil {
		properties[jobIDProperty] = j.id
		if !j.isCron { // the repeats that a cron job starts are a job of their own, with the same message
			delete(properties, cronProperty)
		}
		err = m.SetProperties(properties)
	}
	if err != nil {
		return Job{}, &UnreadableError{j.id, err}
	}
	due := j.due
	if j.isCron && j.changedAt != j.at {
		due += j.delayMillis // Classic's time has the delay only until the job has first fired
	}
	return Job{ID: j.id, Message: m, DueMillis: due, RepeatsLeft: int64(max(j.repeatsLeft, -1))}, nil
}

func (d *Directory) readScheduler(ctx context.Context, folder string) error {
	s := &scheduler{jobs: map[string]*job{}}
	if err := s.open(d, folder, filepath.Join(folder, schedulerIndexName), s.loadIndex); err != nil {
		return err
	}
	if err := s.scan(ctx, s.confirm, s.unconfirmed); err != nil {
		return err
	}
	if s.indexErr != nil {
		clear(s.jobs)
		s.reportNoIndex("a job may have more repeats left than it had")
	}
	if err := s.journal.replay(ctx, s.last, s.apply); err != nil {
		return err
	}
	missing, ids := map[location]bool{}, map[location]string{}
	for id, j := range s.jobs {
		if !j.inJournal {
			missing[j.at], ids[j.at] = true, id
			delete(s.jobs, id)
		}
	}
	s.reportDamage(missing)
	s.reportMissing("the scheduler", "job", ids)
	d.scheduler = s
	return nil
}

func (s *scheduler) loadIndex() error {
	f, err := openPageFile(s.indexPath)
	if err != nil {
		return err
	}
	defer f.close()
	in := f.value(0)
	if in.err == nil && len(in.data) < len(schedulerToken)+8 { // the old one has two page numbers
		return fmt.Errorf("%s %w", s.journal.folder, errOldScheduler)
	}
	if string(in.take(len(schedulerToken))) != schedulerToken {
		in.fail(errMalformed)
	}
	in.int32() // its version
	s.checkpoint = checkpoint{last: in.optionalLocation(), closed: f.closed}
	schedulers := in.int64()
	in.take(16) // the trees that say which files are in use
	if err := in.end(0); err != nil {
		return err
	}
	return walkTree(f, schedulers, (*input).string, func(name string, in *input) {
		in.string()
		if root := in.int64(); name == jmsScheduler && in.err == nil {
			in.fail(walkTree(f, root, (*input).int64, s.loadJobs))
		}
	})
}

// loadJobs reads the jobs that are due at one time.
func (s *scheduler) loadJobs(due int64, in *input) {
	fullLocation := func() location {
		at := in.location()
		in.take(5) // the record's size and type
		return at
	}
	for range in.times(int(in.int32())) {
		j := &job{id: in.string(), repeatsLeft: in.int32(), due: due}
		in.int64() // when it was scheduled
		j.delayMillis = in.int64()
		in.take(16) // its due time again, and its period
		j.isCron, j.at = in.string() != "", fullLocation()
		j.changedAt = j.at
		if in.bool() {
			j.changedAt = fullLocation()
		}
		s.jobs[j.id] = j
	}
}

func (s *scheduler) confirm(at location, r *record) {
	if j := s.jobs[string(r.id)]; j != nil && r.kind == kindAddJob && j.at == at {
		j.inJournal = true
	}
}

func (s *scheduler) unconfirmed(yield func(location) bool) {
	for _, j := range s.jobs {
		if !j.inJournal && !yield(j.at) {
			return
		}
	}
}

// apply leaves alone a job of which the index has this record, or a later one.
func (s *scheduler) apply(at location, r *record) {
	if r.scheduler != jmsScheduler || !s.last.before(at) {
		return
	}
	switch j := s.jobs[string(r.id)]; {
	case r.kind == kindRemoveJobs:
		maps.DeleteFunc(s.jobs, func(_ string, j *job) bool { return j.changedAt.before(at) && r.due <= j.due && j.due <= r.nextDue })
	case r.kind == kindDestroyScheduler:
		clear(s.jobs)
	case r.kind == kindAddJob && j == nil:
		id := string(r.id)
		s.jobs[id] = &job{
			id: id, at: at, changedAt: at, due: r.due, delayMillis: r.delayMillis,
			repeatsLeft: r.repeat, repeatsAsked: r.repeat, isCron: r.cron != "", inJournal: true,
		}
	case j == nil || !j.changedAt.before(at):
	case r.kind == kindRemoveJob:
		delete(s.jobs, j.id)
	case r.kind == kindRescheduleJob:
		j.reschedule(at, r)
	}
}

func (j *job) reschedule(at location, r *record) {
	j.due, j.changedAt = r.nextDue, at
	if j.isCron || j.repeatsLeft <= 0 {
		return
	}
	j.repeatsLeft--
	if j.repeatsAsked > 0 { // files with earlier repeats may be gone; Classic counts those since its start
		j.repeatsLeft = max(min(j.repeatsLeft, j.repeatsAsked-r.reschedule), 0)
	}
}

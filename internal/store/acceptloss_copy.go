package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/amqd/amqd/internal/store/fileutil"
	"github.com/amqd/amqd/openwire"
)

const (
	// salvageFolder is the data directory in which a new store is built.
	salvageFolder = "salvage"
	// salvagedFolder is that store once it is complete. It will replace the old one, whatever happens.
	salvagedFolder    = "store.salvaged"
	salvageBatchBytes = 1 << 20
)

// replaceStore copies what can be read into a new store, and moves the old one out of the way.
func (x *inspection) replaceStore(ctx context.Context) (err error) {
	disk, dir := x.opts.FS, x.opts.Dir
	draft := x.opts
	draft.Dir = disk.PathJoin(dir, salvageFolder)
	if err := disk.RemoveAll(draft.Dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, disk.RemoveAll(draft.Dir)) }()
	if err := x.copyTo(ctx, draft); err != nil {
		return fmt.Errorf("copy the sound messages, which needs as much free space as they take: %w", err)
	}
	x.close()
	if err := disk.Rename(disk.PathJoin(draft.Dir, storeFolder), disk.PathJoin(dir, salvagedFolder)); err != nil {
		return err
	}
	return finishSalvage(x.opts)
}

// finishSalvage puts a salvaged store, if there is one, in the old one's place.
func finishSalvage(opts Options) error {
	disk := opts.FS
	if found, err := opts.has(salvagedFolder); !found {
		return err
	}
	if err := writeConfirmation(opts, confirmNow(progress{})); err != nil {
		return err
	}
	kept, err := nextKeptFolder(opts)
	if err != nil {
		return err
	}
	store := disk.PathJoin(opts.Dir, storeFolder)
	if err := disk.Rename(store, kept); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := fileutil.SyncDirectory(disk, opts.Dir); err != nil {
		return err
	}
	if err := disk.Rename(disk.PathJoin(opts.Dir, salvagedFolder), store); err != nil {
		return err
	}
	return fileutil.SyncDirectory(disk, opts.Dir)
}

// A copier fills a new store.
type copier struct {
	to    *Store
	batch Batch
	// hasMoves says that refs may share a body and differ in their headers.
	hasMoves bool
}

func (x *inspection) copyTo(ctx context.Context, opts Options) (err error) {
	to, err := Open(opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	if x.store == nil {
		return nil
	}
	c := copier{to: to, hasMoves: x.lostRecords || x.store.applier.head.format >= FormatMoves}
	state, err := x.store.Recover()
	if err != nil {
		return err
	}
	to.writeMu.Lock()
	to.applier.noteSequence(state.LastSequence)
	to.applier.fingerprints = state.Fingerprints
	to.writeMu.Unlock()

	trouble, _ := x.store.Trouble() // if it is damaged, the messages are still worth having
	for slot, entry := range trouble {
		c.batch.PutTrouble(slot, entry)
	}
	recovered := make(map[QueueID]bool)
	for _, q := range state.Queues {
		if q.Kind == KindIndex {
			continue // it would lack the messages that older files bring back
		}
		c.batch.PutQueue(q.Queue)
		c.batch.SetDeliveryMark(q.ID, q.DeliveryMark)
		recovered[q.ID] = x.lostRecords && strings.HasPrefix(q.Destination.Name, recoveredPrefix)
	}
	for _, branch := range state.Branches {
		if err := c.copyBranch(x, branch); err != nil {
			return err
		}
	}
	err = x.readMessages(ctx, func(item Item) error {
		if recovered[item.Ref.Queue] {
			item.Ref.Deadline = max(item.Message.Expiration, 0) // it may have been a job's due time
		}
		c.add(item)
		return c.commitIfFull()
	})
	if err != nil {
		return err
	}
	return c.commit()
}

func (c *copier) add(item Item) {
	if item.Ref.Body == 0 || !c.hasMoves {
		c.batch.Add(item.Message, item.Ref)
		return
	}
	c.batch.Stage(item.Ref.Body, item.Message) // which does nothing once another ref has the body
	c.batch.Move(item.Ref.Body, item.Message, item.Ref)
}

// copyBranch leaves out the sends that cannot be read.
func (c *copier) copyBranch(x *inspection, branch Branch) error {
	var sound []StagedSend
	for _, send := range branch.Sends {
		m, err := x.readBody(send.Body)
		if isSystemError(err) {
			return err
		} else if err != nil {
			continue
		}
		sound = append(sound, send)
		c.batch.Stage(send.Body, m)
		if err := c.commitIfFull(); err != nil {
			return err
		}
	}
	if lost := len(branch.Sends) - len(sound); lost > 0 {
		x.Losses = append(x.Losses, fmt.Sprintf("the prepared transaction %q: %d of %s cannot be read",
			branch.XID.String(), lost, countOf(int64(len(branch.Sends)), "message")))
	}
	branch.Sends = sound
	c.batch.PutBranch(branch)
	return nil
}

func (x *inspection) readBody(id BodyID) (*openwire.Message, error) {
	key := numberKey(nil, prefixBody, id)
	value, err := x.store.db.Get(key)
	if err != nil && x.older != nil {
		value, err = x.older.db.Get(key)
	}
	if err != nil {
		return nil, err
	}
	return openwire.DecodeMessage(value)
}

func (c *copier) commitIfFull() error {
	if c.batch.Len() < salvageBatchBytes {
		return nil
	}
	return c.commit()
}

func (c *copier) commit() error {
	done := make(chan error, 1)
	c.to.Commit(&c.batch, func(err error) { done <- err })
	return <-done
}

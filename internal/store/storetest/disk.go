// Package storetest provides a disk in memory that fails, fills up, rots and
// loses power on demand, for testing whatever keeps a store.
package storetest

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A Disk is a [vfs.FS] for a store's Options. Each change to it (a create,
// write, sync, rename, removal and so on) is one step, counted from 0.
type Disk struct {
	vfs.FS
	mem      *vfs.MemFS
	syncTime atomic.Int64

	// mu guards the fields below, and makes each step atomic with a power cut.
	mu               sync.Mutex
	steps, syncs     int
	failFrom, failTo int // the steps in [failFrom, failTo) fail
	failed           bool
	capacity         int64 // 0: unlimited, and of unknown size
	written, peak    int64
	preallocated     map[string]int64 // by path
}

// NewDisk returns an empty, healthy disk.
func NewDisk() *Disk { return wrap(vfs.NewCrashableMem()) }

func wrap(mem *vfs.MemFS) *Disk {
	return &Disk{FS: mem, mem: mem, preallocated: make(map[string]int64)}
}

// FailFrom makes a step and all later ones fail with EIO. Reads still work.
func (d *Disk) FailFrom(step int) { d.failBetween(step, int(^uint(0)>>1)) }

// FailOnly makes just one step fail with EIO.
func (d *Disk) FailOnly(step int) { d.failBetween(step, step+1) }

// SetSyncTime makes each SyncData, which is what a commit waits for, take that long.
func (d *Disk) SetSyncTime(t time.Duration) { d.syncTime.Store(int64(t)) }

// Heal ends the failures.
func (d *Disk) Heal() { d.failBetween(0, 0) }

func (d *Disk) failBetween(from, to int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failFrom, d.failTo = from, to
}

// Failed reports whether a step has been made to fail.
func (d *Disk) Failed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.failed
}

// Steps returns the number of the next step.
func (d *Disk) Steps() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.steps
}

// Syncs returns how many steps were syncs.
func (d *Disk) Syncs() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.syncs
}

// LosePower returns a healthy disk with what a power cut now would leave: all
// that was synced, and none, half or all of the other blocks and directory
// entries, as the seed chooses. The original carries on unaffected.
func (d *Disk) LosePower(seed uint64) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	random := rand.New(rand.NewPCG(seed, 0))
	return wrap(d.mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: random}))
}

// Corrupt flips one bit in a file, durably.
func (d *Disk) Corrupt(path string, offset int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, err := d.mem.Stat(path); err != nil {
		return err
	}
	f, err := d.mem.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	defer f.Close()
	var b [1]byte
	if _, err := f.ReadAt(b[:], offset); err != nil {
		return err
	}
	b[0] ^= 1
	if _, err := f.WriteAt(b[:], offset); err != nil {
		return err
	}
	return f.Sync()
}

// SetCapacity gives the disk a size, past which writes fail with ENOSPC.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// Used returns the bytes that all files take, preallocated space included.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.usedLocked("")
}

// Peak returns the most that has been used since the disk was given a capacity.
func (d *Disk) Peak() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.peak
}

// Written returns the bytes of all writes so far.
func (d *Disk) Written() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.written
}

func (d *Disk) usedLocked(path string) int64 {
	if info, err := d.mem.Stat(path); err == nil && !info.IsDir() {
		return max(info.Size(), d.preallocated[clean(path)])
	}
	var used int64
	names, _ := d.mem.List(path) // a file that is gone takes no space
	for _, name := range names {
		used += d.usedLocked(d.PathJoin(path, name))
	}
	return used
}

// GetDiskUsage implements [vfs.FS].
func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.capacity == 0 {
		return vfs.DiskUsage{}, vfs.ErrUnsupported
	}
	used := min(d.usedLocked(""), d.capacity)
	return vfs.DiskUsage{AvailBytes: uint64(d.capacity - used), TotalBytes: uint64(d.capacity), UsedBytes: uint64(used)}, nil
}

// step makes a change, unless it is to fail.
func (d *Disk) step(op, path string, change func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.steps++
	if d.failFrom < d.steps && d.steps <= d.failTo {
		d.failed = true
		return &fs.PathError{Op: op, Path: path, Err: syscall.EIO}
	}
	return change()
}

func (d *Disk) open(path string, open func() (vfs.File, error)) (vfs.File, error) {
	f := &file{disk: d, path: path}
	err := d.step("open", path, func() (err error) {
		f.File, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Create implements [vfs.FS].
func (d *Disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(name, func() (vfs.File, error) { return d.mem.Create(name, category) })
}

// OpenReadWrite implements [vfs.FS].
func (d *Disk) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.open(name, func() (vfs.File, error) { return d.mem.OpenReadWrite(name, category, opts...) })
}

// ReuseForWrite implements [vfs.FS].
func (d *Disk) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(name, func() (vfs.File, error) {
		d.preallocated[clean(name)] = d.preallocated[clean(oldName)]
		return d.mem.ReuseForWrite(oldName, name, category)
	})
}

// OpenDir implements [vfs.FS].
func (d *Disk) OpenDir(name string) (vfs.File, error) {
	f, err := d.mem.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &file{File: f, disk: d, path: name}, nil
}

// Link implements [vfs.FS].
func (d *Disk) Link(oldName, name string) error {
	return d.step("link", name, func() error { return d.mem.Link(oldName, name) })
}

// Rename implements [vfs.FS].
func (d *Disk) Rename(oldName, name string) error {
	return d.step("rename", name, func() error { return d.mem.Rename(oldName, name) })
}

// Remove implements [vfs.FS].
func (d *Disk) Remove(name string) error {
	return d.step("remove", name, func() error {
		delete(d.preallocated, clean(name))
		return d.mem.Remove(name)
	})
}

// RemoveAll implements [vfs.FS].
func (d *Disk) RemoveAll(name string) error {
	return d.step("remove", name, func() error { return d.mem.RemoveAll(name) })
}

// MkdirAll implements [vfs.FS].
func (d *Disk) MkdirAll(dir string, perm os.FileMode) error {
	return d.step("mkdir", dir, func() error { return d.mem.MkdirAll(dir, perm) })
}

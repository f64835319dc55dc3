package engine

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// DiskUsage returns the bytes that the database's files take, garbage included.
func (db *DB) DiskUsage() (size int64) {
	// Pebble's own figure leaves out the blob files that it found when it opened.
	disk := db.opts.FS
	names, _ := disk.List(db.Path()) // there may be no folder yet
	for _, name := range names {
		if info, err := disk.Stat(disk.PathJoin(db.Path(), name)); err == nil {
			size += info.Size()
		}
	}
	return size
}

// UnflushedBytes returns the size of the memtables, which the next flushes may add to the disk.
func (db *DB) UnflushedBytes() int64 {
	if db.Pebble() == nil {
		return 0
	}
	if err := db.Acquire(); err != nil {
		return 0
	}
	defer db.Release()
	return int64(db.Pebble().Metrics().MemTable.Size)
}

// canSpare returns an error if a write that can wait, such as a compaction's, would leave too little.
func (db *DB) canSpare(size int64) error {
	var keep int64
	if db.opts.KeepFreeBytes != nil {
		keep = db.opts.KeepFreeBytes()
	}
	usage, err := db.opts.FS.GetDiskUsage(db.opts.Dir)
	known := err == nil && usage.TotalBytes > 0
	if known && int64(usage.AvailBytes)-size < keep {
		return fmt.Errorf("the disk is full: only %s are free", humanize.IBytes(usage.AvailBytes))
	}
	return nil
}

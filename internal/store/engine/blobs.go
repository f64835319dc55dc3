package engine

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble panics, often on a goroutine of its own, if a blob file is missing, has
// a damaged footer, or has a damaged block when it is rewritten. So the engine
// looks first.

const blobCost = "some message bodies"

// checkBlobsExist refuses a store that lacks a blob file, as Pebble does for a table.
func (db *DB) checkBlobsExist() error {
	names, err := db.opts.FS.List(db.Path())
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range db.FilesInUse() {
		if _, found := slices.BinarySearch(names, name); !found {
			return &DamageError{File: db.opts.FS.PathJoin(db.Path(), name), Cost: "the message bodies that it held", Cause: fs.ErrNotExist}
		}
	}
	return nil
}

// checkBlob reads a blob file's footer and, if asked, every block. Its report of
// damage wraps nothing that Pebble would know for corruption.
func checkBlob(disk vfs.FS, path string, everyBlock bool) error {
	err := readBlob(disk, path, everyBlock)
	if pebble.IsCorruptionError(err) || errors.Is(err, fs.ErrNotExist) {
		return &DamageError{File: path, Cost: blobCost, Cause: errors.New(err.Error())}
	}
	return err
}

func readBlob(disk vfs.FS, path string, everyBlock bool) error {
	f, err := openBlocks(disk, path)
	if err != nil {
		return err
	}
	defer f.Close()
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return err
	}
	r, err := blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
	if err != nil || !everyBlock {
		return err
	}
	return readBlobBlocks(r)
}

func readBlobBlocks(r *blob.FileReader) error {
	var buffers block.BufferPool
	buffers.Init(2)
	defer buffers.Release()
	ctx, env := context.Background(), block.ReadEnv{BufferPool: &buffers}
	index, err := r.ReadIndexBlock(ctx, env, nil)
	if err != nil {
		return err
	}
	defer index.Release()

	const headerBytes, boundsColumn = 4, 1 // as in Pebble's sstable/blob/blocks.go
	var columns colblk.BlockDecoder
	columns.Init(index.BlockData(), headerBytes)
	bounds := colblk.DecodeColumn(&columns, boundsColumn, columns.Rows()+1, colblk.DataTypeUint, colblk.DecodeUnsafeUints)
	for i := range columns.Rows() {
		from, to := bounds.At(i), bounds.At(i+1)
		values, err := r.ReadValueBlock(ctx, env, nil, block.Handle{Offset: from, Length: to - from - block.TrailerLen})
		if err != nil {
			return err
		}
		values.Release()
	}
	return nil
}

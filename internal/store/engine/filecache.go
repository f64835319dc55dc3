package engine

import "github.com/cockroachdb/pebble/v2"

// Each shard has a goroutine, and Pebble's default is one for each core.
const fileCacheShards = 2

// A FileCache bounds the files that several stores keep open for reading.
type FileCache = pebble.FileCache

// NewFileCache returns a cache of so many files. It ends once the caller has
// called its Unref, and the stores that use it have closed.
func NewFileCache(files int) *FileCache { return pebble.NewFileCache(fileCacheShards, files) }

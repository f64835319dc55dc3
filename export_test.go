package amqd

import "github.com/cockroachdb/pebble/v2/vfs"

// WithDisk puts the data directory on a disk that a test can break.
func WithDisk(disk vfs.FS) Option { return func(s *Server) { s.disk = disk } }

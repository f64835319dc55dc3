package config

import (
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// diskLimit returns percent of the disk that holds dir, which need not exist yet, or else fixed.
func diskLimit(fixed Size, percent int, dir string) int64 {
	if percent == 0 {
		return fixed.Bytes()
	}
	for {
		if usage, err := vfs.Default.GetDiskUsage(dir); err == nil {
			return int64(usage.TotalBytes/100) * int64(percent)
		}
		if dir == filepath.Dir(dir) {
			return fixed.Bytes()
		}
		dir = filepath.Dir(dir)
	}
}

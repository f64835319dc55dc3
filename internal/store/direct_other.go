//go:build !linux

package store

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func setDirect(vfs.File, bool) error { return errors.ErrUnsupported }

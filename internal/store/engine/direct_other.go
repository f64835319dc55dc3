//go:build !linux

package engine

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func setDirect(vfs.File, bool) error { return errors.ErrUnsupported }

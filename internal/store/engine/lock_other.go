//go:build !unix

package engine

import "os"

// Windows lets nobody open or delete a locked file.
const locksCanBeLost = false

func renewLock(*os.File) error { return nil }

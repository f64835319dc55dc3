//go:build !unix

package store

import "os"

// Windows lets nobody open or delete a locked file.
const locksCanBeLost = false

func renewLock(*os.File) error { return nil }

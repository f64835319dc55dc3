//go:build !unix

package store

import "os"

// Windows lets nobody open or delete a locked file.
const locksCanBeLost = false

func renewLock(*os.File) error { return nil }

// CheckOwner accepts any directory: files here take their rights from their folder.
func CheckOwner(string) error { return nil }

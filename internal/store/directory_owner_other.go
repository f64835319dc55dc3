//go:build !unix

package store

// CheckOwner accepts any directory: files here take their rights from their folder.
func CheckOwner(string) error { return nil }

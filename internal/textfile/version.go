package textfile

import (
	"crypto/sha256"
	"io"
	"os"
)

// maxVersionBytes bounds what is read of a file to tell its version.
const maxVersionBytes = 64 << 20

// A Version stands for what a file holds. Its time would not do: a copy may keep
// that, and Kubernetes swaps a link further up the path. The zero value is that of a
// file which cannot be read, or is not regular.
type Version struct {
	Size int64
	sum  [sha256.Size]byte
}

// Versions holds the version of some files, by path.
type Versions map[string]Version

// Add notes the present version of a file. Call it before reading the file, so that a change meanwhile shows later.
func (v Versions) Add(path string) { v[path] = versionOf(path) }

// Now returns the present versions of the same files.
func (v Versions) Now() Versions {
	now := make(Versions, len(v))
	for path := range v {
		now.Add(path)
	}
	return now
}

func versionOf(path string) Version {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return Version{} // a pipe could block, and can be read only once
	}
	f, err := os.Open(path)
	if err != nil {
		return Version{}
	}
	defer f.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, io.LimitReader(f, maxVersionBytes))
	if err != nil {
		return Version{}
	}
	return Version{size, [sha256.Size]byte(hash.Sum(nil))}
}

// Package frame reads and writes the frames of STOMP 1.0, 1.1 and 1.2.
//
// Reading takes time and memory in proportion to the bytes received, and no
// header that is written can pass for another header or frame. What a frame
// means is the caller's concern.
package frame

import "slices"

// Version is a version of STOMP. It decides how headers are escaped.
type Version uint8

// The versions. Until one is agreed, headers are read as Classic reads those of
// CONNECT, both trimmed and unescaped, and written as in 1.0.
const (
	Unagreed Version = iota
	V10
	V11
	V12
)

// String returns the version as the version header gives it.
func (v Version) String() string { return [...]string{"", "1.0", "1.1", "1.2"}[v] }

// ContentLength is the header that lets a body hold NUL bytes.
const ContentLength = "content-length"

// A Header is one name and value, unescaped.
type Header struct{ Name, Value string }

// A Frame is a command with its headers and body. Its strings share one
// allocation, so clone those that are kept for long.
type Frame struct {
	Command string
	Headers []Header // in order, repeats included
	Body    []byte
}

// Lookup returns the first header of that name, which is the one that counts.
func (f *Frame) Lookup(name string) (value string, ok bool) {
	for i := range f.Headers {
		if f.Headers[i].Name == name {
			return f.Headers[i].Value, true
		}
	}
	return "", false
}

// Get is Lookup for a header that means the same whether empty or missing.
func (f *Frame) Get(name string) string {
	value, _ := f.Lookup(name)
	return value
}

// DropRepeats leaves only the first header of each name.
func (f *Frame) DropRepeats() {
	const few = 16 // for which searching is quicker than hashing
	var later map[string]bool
	kept := f.Headers[:0]
	for _, h := range f.Headers {
		if later[h.Name] || slices.ContainsFunc(kept[:min(len(kept), few)], func(k Header) bool { return k.Name == h.Name }) {
			continue
		}
		kept = append(kept, h)
		if len(kept) == few {
			later = map[string]bool{}
		} else if len(kept) > few {
			later[h.Name] = true
		}
	}
	clear(f.Headers[len(kept):])
	f.Headers = kept
}

package tree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/amqd/amqd/internal/textfile"
)

// MaxFileSize bounds a file of settings.
const MaxFileSize = 4 << 20

// ReadFile is textfile.Read for a file of at most MaxFileSize.
// Its errors do not repeat the path.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(f), MaxFileSize+1))
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("file is larger than %d MiB", MaxFileSize>>20)
	}
	return data, withoutPath(err)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Bounds on Expand, whose values may refer to one another.
const (
	maxExpansions = 1000
	maxExpanded   = 1 << 20
)

// Expand replaces each ${name} or ${name:default} in text by what lookup
// returns for name. Names and defaults may hold placeholders too, and so may
// values if recursive is set. $${ stands for ${ itself.
func Expand(text string, lookup func(string) (string, bool), recursive bool) (string, error) {
	x := expander{lookup: lookup, recursive: recursive}
	return x.expand(text)
}

type expander struct {
	lookup    func(string) (string, bool)
	recursive bool
	count     int
}

// UnsetError names a placeholder that has neither a value nor a default.
type UnsetError struct{ Name string }

func (e *UnsetError) Error() string {
	return fmt.Sprintf("${%s} has no value; set it, or give a default as in ${%[1]s:default}", e.Name)
}

func (x *expander) expand(text string) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if !found {
			return out.String() + text, nil
		}
		x.count++
		if x.count > maxExpansions || out.Len()+len(text) > maxExpanded {
			return "", errors.New("its placeholders refer to one another, or expand too far")
		}
		name, fallback, end := splitPlaceholder(after)
		if escaped := strings.HasSuffix(before, "$"); escaped || end < 0 {
			out.WriteString(strings.TrimSuffix(before, "$") + "${")
			text = after
			continue
		}
		value, err := x.resolve(name, fallback)
		if err != nil {
			return "", err
		}
		out.WriteString(before + value)
		text = after[end+1:]
	}
}

func (x *expander) resolve(name string, fallback *string) (string, error) {
	name, err := x.expand(name)
	if err != nil {
		return "", err
	}
	switch value, ok := x.lookup(name); {
	case ok && x.recursive:
		return x.expand(value)
	case ok:
		return value, nil
	case fallback != nil:
		return x.expand(*fallback)
	}
	return "", &UnsetError{name}
}

// splitPlaceholder reads what follows "${". end is the index of the closing brace, or -1.
func splitPlaceholder(text string) (name string, fallback *string, end int) {
	depth, colon := 0, -1
	for i, c := range text {
		switch {
		case c == '{':
			depth++
		case c == ':' && depth == 0 && colon < 0:
			colon = i
		case c == '}' && depth > 0:
			depth--
		case c == '}' && colon >= 0:
			return text[:colon], new(text[colon+1 : i]), i
		case c == '}':
			return text[:i], nil, i
		}
	}
	return "", nil, -1
}

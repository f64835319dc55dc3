// Package textfile reads the text and properties files that people write.
//
// Text is UTF-8, or what its byte order mark says. No encoding is guessed: a
// wrong guess would silently change a password or a name. What the text means
// is the caller's concern.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader drops a byte order mark, and converts the UTF-16 that one announces to UTF-8.
// Anything else passes unchanged, so it may be used on a key store that may or may not be text.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read returns a whole file, as NewReader reads it.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(NewReader(f))
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// UnixLines returns text with each line ending in "\n" alone.
func UnixLines(text []byte) string { return lineEnds.Replace(string(text)) }

// ParseProperties parses the format of java.util.Properties. It leaves "${" as it is, which a password may hold.
func ParseProperties(data []byte) (*properties.Properties, error) {
	// The library does not continue a line that ends in a backslash and CRLF, or at the end of the file.
	text := UnixLines(data) + "\n"
	for i, line := range strings.Split(text, "\n") {
		if !isComment(line) && (!utf8.ValidString(line) || strings.Contains(line, "\x00")) {
			return nil, fmt.Errorf(`line %d is not UTF-8; save the file as UTF-8, or write its characters as in \u00e9`, i+1)
		}
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	return loader.LoadBytes([]byte(text))
}

func isComment(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "#") || strings.HasPrefix(line, "!")
}

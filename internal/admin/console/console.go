// Package console holds the web console: static files that read /api/v1.
//
// They are plain modules with no build step, and load nothing from elsewhere.
// They put text into the page only as text nodes, never as markup.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"strings"
)

//go:embed static
var files embed.FS

// Has reports whether a path is that of one of the console's files.
func Has(path string) bool {
	_, err := fs.Stat(files, strings.TrimSuffix("static"+path, "/"))
	return err == nil
}

// Handler serves the console's files at the root.
func Handler() http.Handler {
	static, _ := fs.Sub(files, "static") // fails only for a bad name
	return http.FileServerFS(static)
}

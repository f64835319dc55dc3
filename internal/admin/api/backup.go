package api

import (
	"net/http"
)

func (c *call) backup() (any, error) {
	out := &attachment{w: c.w}
	err := c.Backup(c.r.Context(), out)
	if err != nil && out.begun {
		panic(http.ErrAbortHandler) // the one way to tell the client that what it has is not all
	}
	return answered{}, err
}

// An attachment sets its headers at its first byte, so that an earlier failure can be told as usual.
type attachment struct {
	w     http.ResponseWriter
	begun bool
}

func (a *attachment) Write(p []byte) (int, error) {
	if !a.begun {
		a.begun = true
		a.w.Header().Set("Content-Type", "application/gzip")
		a.w.Header().Set("Content-Disposition", `attachment; filename="amqd-backup.tar.gz"`)
	}
	return a.w.Write(p)
}

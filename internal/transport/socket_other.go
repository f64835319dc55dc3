//go:build !linux || !(amd64 || arm64)

package transport

import (
	"errors"
	"net"
)

// A socket is a short cut that this system does without.
type socket struct{}

func newSocket(net.Conn) *socket { return nil }

func (*socket) read([]byte) (int, error) { return 0, errors.ErrUnsupported }
func (*socket) tryWrite([]byte) int      { return 0 }
func (*socket) tryRead([]byte) int       { return 0 }
func (*socket) setBatching(bool) bool    { return false }

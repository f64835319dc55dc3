//go:build linux && (amd64 || arm64)

package transport

import (
	"io"
	"net"
	"syscall"
	"unsafe"
)

// A socket reads and writes a plain TCP connection with raw system calls. They
// cannot block, so there is no need to tell the scheduler, which would wake its
// monitor thread for each message that finds the broker idle.
type socket struct {
	raw     syscall.RawConn
	in, out transfer
	readNow func(fd uintptr) (done bool)
}

// A transfer is one direction's call, kept here so that it allocates nothing.
type transfer struct {
	buffer []byte
	n      int
	errno  syscall.Errno
	try    func(fd uintptr) (done bool)
}

// newSocket returns nil if conn is anything but plain TCP.
func newSocket(conn net.Conn) *socket {
	tcp, ok := unwrap(conn).(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	s := &socket{raw: raw}
	s.in.try = func(fd uintptr) bool {
		s.in.call(syscall.SYS_RECVFROM, fd, 0)
		return s.in.errno != syscall.EAGAIN
	}
	s.readNow = func(fd uintptr) bool {
		s.in.try(fd)
		return true
	}
	s.out.try = func(fd uintptr) bool {
		s.out.call(syscall.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL)
		return true
	}
	return s
}

func (t *transfer) call(trap, fd, flags uintptr) {
	for t.errno = syscall.EINTR; t.errno == syscall.EINTR; {
		var n uintptr
		n, _, t.errno = syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.buffer))), uintptr(len(t.buffer)), flags, 0, 0)
		t.n = max(int(n), 0)
	}
}

// read is net.Conn's Read.
func (s *socket) read(p []byte) (int, error) {
	s.in.buffer = p
	err := s.raw.Read(s.in.try)
	s.in.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case s.in.errno != 0:
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: s.in.errno}
	case s.in.n == 0:
		return 0, io.EOF
	}
	return s.in.n, nil
}

// tryWrite returns how much the socket took at once. A later Write meets any error.
func (s *socket) tryWrite(p []byte) int {
	s.out.buffer, s.out.n = p, 0
	_ = s.raw.Write(s.out.try)
	s.out.buffer = nil
	return s.out.n
}

// tryRead returns how much the socket gave at once. A later read meets any error.
func (s *socket) tryRead(p []byte) int {
	s.in.buffer, s.in.n = p, 0
	_ = s.raw.Read(s.readNow)
	s.in.buffer = nil
	return s.in.n
}

// setBatching keeps small arrivals from waking the reader, and reports whether it could.
// While it is on, read only with tryRead.
func (s *socket) setBatching(on bool) bool {
	least := 1
	if on {
		least = 32 << 10
	}
	var err error
	closed := s.raw.Control(func(fd uintptr) {
		err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, least)
	})
	return closed == nil && err == nil
}

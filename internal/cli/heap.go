package cli

import (
	"os"
	"runtime"
)

// heapFloor is how much garbage may gather however little is live. A broker whose
// consumers keep up holds a few MiB, and would otherwise collect a hundred times a second.
const heapFloor = 16 << 20

// raiseHeapFloor holds until release is called, unless the operator has tuned the
// collector. The ballast is never touched, and so takes no memory itself.
func raiseHeapFloor() (release func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	ballast := make([]byte, heapFloor)
	return func() { runtime.KeepAlive(ballast) }
}

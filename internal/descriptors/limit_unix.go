//go:build unix

package descriptors

import (
	"math"
	"syscall"
)

// Limit returns how many files the process may have open. Go raises that to the hard limit as it starts.
func Limit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32 // a sandbox forbids the question, so only the settings are left to go by
	}
	return int(min(limit.Cur, math.MaxInt32))
}

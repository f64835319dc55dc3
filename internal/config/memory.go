package config

import (
	"math"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// DefaultMemoryLimit returns Classic's 1 GiB, or a third of the container's
// memory if that is less. The rest is for the collector, the store and buffers.
func DefaultMemoryLimit() Size {
	const mebibyte = 1 << 20
	return Size(min(1<<30, max(ContainerMemory()/3/mebibyte, 1)*mebibyte))
}

// ContainerMemory returns the limit of this process's control group, or MaxInt64 if there is none.
var ContainerMemory = sync.OnceValue(func() int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil {
		return math.MaxInt64
	}
	return int64(min(limit, math.MaxInt64))
})

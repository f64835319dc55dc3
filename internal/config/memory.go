package config

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
)

// DefaultMemoryLimit returns Classic's 1 GiB, or a third of the container's
// memory if that is less. The rest is for the collector, the store and buffers.
func DefaultMemoryLimit() Size {
	const mebibyte = 1 << 20
	return Size(min(1<<30, max(containerMemory(os.DirFS("/"))/3/mebibyte, 1)*mebibyte))
}

// containerMemory returns the lowest limit of this process's control groups and
// their ancestors, in either version of cgroups, or MaxInt64 if there is none.
func containerMemory(root fs.FS) int64 {
	least := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // absent off Linux
	for line := range strings.Lines(string(groups)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		mount, file := "sys/fs/cgroup", "memory.max"
		if strings.Contains(controllers, "memory") {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		for dir := path.Clean("/" + group); ; dir = path.Dir(dir) {
			content, _ := fs.ReadFile(root, path.Join(mount, dir, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(content)), 10, 64); err == nil {
				least = min(least, limit)
			}
			if dir == "/" {
				break
			}
		}
	}
	return least
}

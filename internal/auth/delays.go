package auth

import (
	"cmp"
	"errors"
	"hash/maphash"
	"net/netip"
	"sync"
	"time"

	"github.com/amqd/amqd/internal/config"
)

const (
	defaultDelay    = 100 * time.Millisecond
	defaultMaxDelay = 5 * time.Second
	// forgetAfter is how long after its last wait an address is forgotten.
	forgetAfter = time.Minute
)

var addressSeed = maphash.MakeSeed()

// loginDelays remembers failed logins by address, in a table of fixed size. Addresses
// that share a slot only lengthen each other's waits, and only for failures.
type loginDelays struct {
	mu    sync.Mutex
	slots [1024]struct {
		delay   time.Duration
		expires time.Time
	}
}

func withDefaultDelays(s config.FailedLogins) (config.FailedLogins, error) {
	if s.Delay < 0 || s.MaxDelay < 0 {
		return s, errors.New("failed_logins: a delay cannot be negative")
	}
	s.Delay = cmp.Or(s.Delay, defaultDelay)
	s.MaxDelay = cmp.Or(s.MaxDelay, max(s.Delay, defaultMaxDelay))
	return s, nil
}

// noteFailure records a failure and returns how long its answer must wait. A success resets
// nothing, or whoever has one login could guess the others' passwords at full speed.
func (d *loginDelays) noteFailure(remote string, limits config.FailedLogins) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	slot := &d.slots[maphash.String(addressSeed, networkOf(remote))%uint64(len(d.slots))]
	now := time.Now()
	if now.After(slot.expires) {
		slot.delay = 0
	}
	slot.delay = min(max(2*slot.delay, limits.Delay), limits.MaxDelay)
	slot.expires = now.Add(slot.delay + forgetAfter)
	return slot.delay
}

// networkOf is the host of an address or, for IPv6, its network, which one host can own.
func networkOf(remote string) string {
	host := hostOf(remote)
	if ip, err := netip.ParseAddr(host); err == nil && ip.Unmap().Is6() {
		return netip.PrefixFrom(ip, 64).Masked().String()
	}
	return host
}

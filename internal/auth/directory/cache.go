package directory

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/amqd/amqd/internal/recent"
)

// A cache remembers logins that succeeded, since each HTTP request is one. It keeps no password.
type cache struct {
	lifetime time.Duration
	size     int
	key      []byte

	mu     sync.Mutex
	logins recent.Map[string, cachedLogin] // by the name that was given, so a new password replaces the old
}

type cachedLogin struct {
	user    User
	digest  []byte
	expires time.Time
}

func newCache(lifetime time.Duration, size int) *cache {
	return &cache{lifetime: lifetime, size: size, key: []byte(rand.Text())}
}

func (c *cache) digest(name, password string) []byte {
	mac := hmac.New(sha256.New, c.key)
	mac.Write([]byte(name + "\x00" + password))
	return mac.Sum(nil)
}

func (c *cache) get(name, password string) (_ User, found bool) {
	digest := c.digest(name, password)
	c.mu.Lock()
	defer c.mu.Unlock()
	login, _ := c.logins.Get(name)
	return login.user, hmac.Equal(login.digest, digest) && time.Now().Before(login.expires)
}

func (c *cache) put(name, password string, user User) {
	login := cachedLogin{user: user, digest: c.digest(name, password), expires: time.Now().Add(c.lifetime)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.logins.Put(name, login)
	if 2*c.logins.CurrentLen() >= c.size { // the map holds two generations
		c.logins.Rotate()
	}
}

func (c *cache) forget(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.logins.Delete(name)
}

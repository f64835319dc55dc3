package replica

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
)

// A resetConn is a connection to a node that hangs up with bytes unread.
type resetConn struct{ net.Conn }

func (resetConn) Read([]byte) (int, error) { return 0, syscall.ECONNRESET }

func TestWaitingNodeSaysWhatItWaitsForAndSparesTheLog(t *testing.T) {
	t.Parallel()
	var port atomic.Int64
	for name, c := range map[string]struct {
		spoil func(net.Conn) (net.Conn, error) // node b's calls to node c
		says  string
	}{
		"reset": {func(conn net.Conn) (net.Conn, error) { return resetConn{conn}, nil }, "both nodes have replication.tls or neither"},
		"changing text": {func(conn net.Conn) (net.Conn, error) {
			_ = conn.Close()
			return nil, fmt.Errorf("no reply to port %d", port.Add(1))
		}, "no reply to port"},
	} {
		t.Run(name, func(t *testing.T) {
			inGroup(t, "abc", func(t *testing.T, g *testGroup) {
				logs := map[string]*test.Hook{}
				g.tweak = func(o *Options) {
					var log *logrus.Logger
					log, logs[o.ID] = test.NewNullLogger()
					o.Logger = log
					id, dial := o.ID, o.dial
					o.dial = func(ctx context.Context, address string) (net.Conn, error) {
						conn, err := dial(ctx, address)
						if err == nil && id == "b" && address == "c:7001" {
							return c.spoil(conn)
						}
						return conn, err
					}
				}
				g.start("a", "b", "c")
				time.Sleep(3 * waitLogInterval)
				for id, says := range map[string]string{"a": `node "b" to reach all the others`, "b": c.says} {
					if lines, last := len(logs[id].AllEntries()), logs[id].LastEntry().Message; lines > 4 || !strings.Contains(last, says) {
						t.Errorf("node %s has logged %d lines, the last of which is %q", id, lines, last)
					}
				}
			})
		})
	}
}

package compat_test

import (
	"archive/zip"
	"context"
	"errors"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/transport"
	"github.com/amqd/amqd/internal/transport/transporttest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// openLater returns the transcript of what needs a fake clock: the memory of
// recent sends, which lasts an hour, and jobs and expiry, which are distant.
func openLater(t *testing.T, path string) string {
	archive := must(zip.OpenReader(path))(t)
	defer archive.Close()
	written := must(fs.Stat(archive, "FORMAT"))(t).ModTime()

	var w transcript
	browse := func(t *testing.T, conn *client.Conn, queue string) (messages []*openwire.Message) {
		for m, err := range conn.Browse(t.Context(), openwire.Queue(queue), "") {
			check(t, err)
			messages = append(messages, m)
		}
		return messages
	}
	dir := unpack(t, path)
	openAt(t, dir, written.Add(10*time.Minute), func(t *testing.T, conn *client.Conn) {
		before := browse(t, conn, orders.Name)
		for _, m := range before {
			must(conn.Request(t.Context(), m))(t)
		}
		w.linef("after a repeat of its %d sends, %s holds %d", len(before), orders.Name, len(browse(t, conn, orders.Name)))
		w.linef("branches of %s: %d", user, len(must(conn.Recover(t.Context()))(t)))
	})
	openAt(t, dir, written.Add(distant+24*time.Hour), func(t *testing.T, conn *client.Conn) {
		time.Sleep(time.Minute)
		for _, queue := range []string{"scheduled", "retried", imported.Name, "ActiveMQ.DLQ"} {
			w.linef("when all is due, %s holds:", queue)
			for _, m := range browse(t, conn, queue) {
				w.linef("  %s", must(m.Text())(t))
			}
		}
	})
	return w.String()
}

// restricted makes the user no admin, who would find the branches of others too.
var restricted = config.Security{
	Users:       []config.User{{Name: user, Password: user}},
	Permissions: &config.Permissions{Destinations: []config.Permission{{Queue: ">", Grant: config.Grant{Read: []string{"*"}, Write: []string{"*"}}}}},
}

// openAt runs a broker with no socket, since one would hold the fake clock still.
func openAt(t *testing.T, dir string, when time.Time, visit func(*testing.T, *client.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(when))
		logger, _ := logtest.NewNullLogger()
		settings := config.WithDefaults(config.Config{Security: restricted})
		options := broker.Options{Set: config.Policies(settings)}
		options.Logger = logger
		s := must(store.Open(store.Options{Dir: dir}))(t)
		options.Storage.Store = s
		b := must(broker.New(options))(t)
		defer func() { check(t, errors.Join(b.Close(), s.Close())) }()
		check(t, b.Start())

		listener := transporttest.Loopback(0)
		served := make(chan struct{})
		srv := &frontend.Server{
			Broker: b, Realm: must(auth.NewRealm(settings.Security, logger))(t), Logger: logger,
			Protocols: []frontend.Protocol{protocol.Protocol(protocol.Options{Broker: b})},
		}
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			defer close(served)
			srv.Serve(ctx, transport.NewPort(listener, config.Endpoints(settings)[0], nil, new(transport.Quota), logger))
		}()
		defer func() {
			stop()
			<-served
		}()
		conn := must(client.New(ctx, listener.Dial(), client.Options{User: user, Password: user}))(t)
		defer conn.Close()
		visit(t, conn)
	})
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/amqd/amqd/internal/uri"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// openWireFlags are the flags of the subcommands that are ordinary clients.
type openWireFlags struct {
	OpenWire string `env:"AMQD_OPENWIRE" name:"openwire" default:"127.0.0.1:61616" placeholder:"HOST:PORT" help:"The broker's OpenWire port, its URL, a list of them or a failover: URL (default 127.0.0.1:61616)."`
	loginFlags
}

// withConnection runs use on a connection, with the destination that a name stands for.
func (f *openWireFlags) withConnection(ctx context.Context, name string, use func(*client.Conn, openwire.Destination) error) error {
	destination, err := openwire.ParseDestination(name, openwire.KindQueue)
	secure, tlsErr := f.tlsConfig()
	if err := cmp.Or(err, tlsErr); err != nil {
		return err
	}
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := client.Dial(dialing, reachable(f.OpenWire), client.Options{
		User: f.User, Password: f.Password, TLS: secure, OnFailover: reportFailover,
	})
	if err != nil {
		return fmt.Errorf("cannot connect to the broker at %s: %s", uri.Redact(f.OpenWire), printable(err.Error()))
	}
	err = use(conn, destination)
	err = cmp.Or(err, conn.Close())
	if err != nil {
		return errors.New(printable(err.Error()))
	}
	return nil
}

// reportFailover keeps a gap in what a command prints from passing for a quiet broker.
func reportFailover(lost error) {
	if lost != nil {
		fmt.Fprintln(os.Stderr, "Reconnecting:", printable(lost.Error()))
	} else {
		fmt.Fprintln(os.Stderr, "Reconnected.")
	}
}

// confirmAcks fails unless a broker has every acknowledgement. Close does not wait for a failover to end.
func confirmAcks(ctx context.Context, conn *client.Conn) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dialTimeout)
	defer cancel()
	err := conn.Flush(ctx)
	if errors.Is(err, client.ErrAcksInDoubt) {
		fmt.Fprintln(os.Stderr, "Warning: after the failover, another consumer may get the last messages before it again.")
		return nil
	}
	return err
}

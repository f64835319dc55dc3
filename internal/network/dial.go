package network

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/internal/transport"
	"github.com/amqd/amqd/openwire"
)

// dial runs a connection to peer, and returns why it ended. Once a broker has introduced
// itself there, introduced must hand the connection over, or return the cause of its end.
func (l *link) dial(ctx context.Context, peer config.Peer, introduced func(*protocol.Wire) error) error {
	dialling, cancel := context.WithTimeout(ctx, cmp.Or(peer.ConnectTimeout, handshakeTimeout))
	defer cancel()
	socket, err := l.n.opts.Dial(dialling, peer.Address)
	if err != nil {
		return err
	}
	defer socket.Close()
	stalled := fmt.Errorf("a write took longer than the soWriteTimeout of %v", peer.WriteTimeout)
	stream, err := l.secure(ctx, transport.WithWriteTimeout(socket, peer.WriteTimeout, stalled), peer)
	if err != nil {
		return err
	}
	conn := frontend.Dialled(ctx, l.n.opts.Broker, transport.NewConn(stream))
	conn.SetTimeLimit(handshakeTimeout, errNoIntroduction)

	offer := openwire.DefaultFormat()
	offer.MaxInactivity = peer.MaxInactivity
	offer.MaxFrameSize = cmp.Or(peer.MaxFrameSize, l.connector.Load().MaxFrameSize)
	offer.InitialDelay = peer.InitialDelay
	return conn.Run(&dialler{conn: conn, offer: offer, version: l.n.opts.Version, introduced: introduced})
}

var errNoIntroduction = fmt.Errorf("no broker introduced itself within %v", handshakeTimeout)

func (l *link) secure(ctx context.Context, socket net.Conn, peer config.Peer) (net.Conn, error) {
	if !peer.TLS {
		return socket, nil
	}
	settings, err := l.connector.Load().Secure(peer)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeTimeout, errNoIntroduction)
	defer cancel()
	stream := tls.Client(socket, settings)
	if err := stream.HandshakeContext(ctx); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return stream, nil
}

// A dialler has a connection until the peer has said who it is.
type dialler struct {
	conn       *frontend.Conn
	offer      openwire.Format
	version    string
	introduced func(*protocol.Wire) error
	wire       *protocol.Wire // set before any command is queued
}

// ReadAndHandle implements frontend.Handler.
func (d *dialler) ReadAndHandle() (err error) {
	d.conn.Send(openwire.NewWireFormatInfo(d.offer, openwire.Provider{Name: protocol.ProviderName, Version: d.version}))
	if d.wire, err = protocol.ReadHandshake(d.conn, d.offer); err != nil {
		return err
	}
	for d.wire.Peer == nil {
		command, err := d.wire.Reader.Read()
		if err != nil {
			return err
		}
		d.wire.Peer, _ = command.(*openwire.BrokerInfo)
	}
	d.conn.ClearTimeLimit()
	return d.introduced(d.wire)
}

// Append implements frontend.Handler.
func (d *dialler) Append(dst []byte, out *broker.Outgoing) ([]byte, error) {
	switch frame := out.Frame.(type) {
	case *openwire.WireFormatInfo:
		return openwire.AppendHandshake(dst, frame), nil
	case openwire.Command:
		return d.wire.Encoder.Append(dst, frame)
	}
	return dst, nil
}

// AppendLast implements frontend.Handler.
func (d *dialler) AppendLast(dst []byte, _ error) []byte { return dst }

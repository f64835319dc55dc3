package loadtest

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/amqd/amqd/internal/protocol/stomp/frame"
)

// A stompConn is as much of a STOMP 1.2 client as a flow needs. Like the
// OpenWire client, it gathers what is sent while a write is under way.
type stompConn struct {
	run      *run
	socket   net.Conn
	answered chan struct{} // by CONNECTED or RECEIPT
	woken    chan struct{}
	working  sync.WaitGroup

	mu      sync.Mutex
	pending frame.Builder // the flow's window bounds it
}

func startSTOMPFlow(r *run) error {
	r.flow = newFlow(r)
	queue := "/queue/" + r.destination.Name
	for i := range r.Consumers {
		c, err := r.connectSTOMP(r.flow.newReceiver(i).check)
		if err != nil {
			return err
		}
		if err := c.request("SUBSCRIBE", "id", "1", "destination", queue, "ack", "client-individual"); err != nil {
			return err
		}
	}
	for i := range r.Connections {
		c, err := r.connectSTOMP(func([]byte) { r.faults.foreign.Add(1) })
		if err != nil {
			return err
		}
		body := bytes.Clone(r.flow.body)
		r.flow.addWorker(i, body, func() error {
			c.send("SEND", body, "destination", queue, "key", "val")
			return context.Cause(r.ctx)
		})
	}
	return nil
}

// connectSTOMP opens a connection whose loss, or a refusal on it, fails the run.
func (r *run) connectSTOMP(receive func(body []byte)) (*stompConn, error) {
	socket, err := new(net.Dialer).DialContext(r.ctx, "tcp", r.Brokers[0])
	if err != nil {
		return nil, err
	}
	c := &stompConn{run: r, socket: socket, answered: make(chan struct{}, 1), woken: make(chan struct{}, 1)}
	r.stompConnections = append(r.stompConnections, c)
	c.working.Go(func() { r.fail(c.read(receive)) })
	c.working.Go(func() { r.fail(c.write()) })
	login := []string{"accept-version", "1.2", "host", "localhost"}
	if r.User != "" {
		login = append(login, "login", r.User, "passcode", r.Password)
	}
	err = c.request("CONNECT", login...)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending.Version = frame.V12 // CONNECT is never escaped
	r.prepared.Add(1)
	return c, err
}

// send queues a frame, whose headers are names and values in turn.
func (c *stompConn) send(command string, body []byte, headers ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending.Begin(command)
	for ; len(headers) > 0; headers = headers[2:] {
		c.pending.Header(headers[0], headers[1])
	}
	if body != nil {
		c.pending.EndBytes(body)
	} else {
		c.pending.EndText("")
	}
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

// request sends a frame and waits for its answer, and so for all that the broker sent before.
func (c *stompConn) request(command string, headers ...string) error {
	c.send(command, nil, append(headers, "receipt", command)...)
	select {
	case <-c.answered:
		return nil
	case <-c.run.ctx.Done():
		return context.Cause(c.run.ctx)
	}
}

func (c *stompConn) write() error {
	var spare []byte
	for {
		select {
		case <-c.woken:
		case <-c.run.ctx.Done():
			return nil
		}
		c.mu.Lock()
		spare, c.pending.Bytes = c.pending.Bytes, spare[:0]
		c.mu.Unlock()
		if _, err := c.socket.Write(spare); err != nil {
			return err
		}
	}
}

// read acknowledges each message on its own.
func (c *stompConn) read(receive func(body []byte)) error {
	reader := frame.NewReader(c.socket)
	reader.Version = frame.V12
	for {
		f, err := reader.Read()
		if err != nil {
			return fmt.Errorf("read STOMP from %s: %w", c.socket.RemoteAddr(), err)
		}
		switch f.Command {
		case "MESSAGE":
			// The ack goes first, for the run may end as soon as it has the last message.
			c.send("ACK", nil, "id", f.Get("ack"))
			receive(f.Body)
		case "ERROR":
			return fmt.Errorf("%s reported: %.500q", c.socket.RemoteAddr(), f.Get("message"))
		default:
			select {
			case c.answered <- struct{}{}:
			default:
			}
		}
	}
}

// close is for a run that has ended.
func (c *stompConn) close() {
	_ = c.socket.Close()
	c.working.Wait()
}

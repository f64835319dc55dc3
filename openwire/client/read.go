package client

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/amqd/amqd/openwire"
)

// watchedReader reads the socket, and gives up on a broker that stays silent too long.
type watchedReader struct{ *link }

func (r watchedReader) Read(p []byte) (int, error) {
	if r.format.MaxInactivity == 0 {
		return r.socket.Read(p)
	}
	limit := r.format.MaxInactivity + r.format.InitialDelay
	_ = r.socket.SetReadDeadline(time.Now().Add(limit)) // if the socket is closed, Read says so
	n, err := r.socket.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the broker was silent for %v: %w", limit, err)
	}
	return n, err
}

func (l *link) readLoop(reader *openwire.Reader) {
	defer close(l.readDone)
	var lastWord *openwire.Throwable // a broker that drops a client says why just before
	for {
		command, err := reader.Read()
		if err != nil {
			if lastWord != nil {
				err = fmt.Errorf("%w, after %w", err, lastWord)
			}
			l.fail(fmt.Errorf("connection to %s lost: %w", l.socket.RemoteAddr(), err))
			return
		}
		switch v := command.(type) {
		case *openwire.ConnectionError:
			lastWord = v.Exception
		case *openwire.ShutdownInfo:
		default:
			lastWord = nil
		}
		if !l.handle(command) {
			l.conn.show(command)
		}
	}
}

// handle reports whether the command was for this package alone.
func (l *link) handle(command openwire.Command) bool {
	switch v := command.(type) {
	case *openwire.MessageDispatch:
		if consumer := l.conn.consumer(v.ConsumerID); consumer != nil {
			consumer.dispatch(l, v)
			return true
		}
	case *openwire.Response:
		return l.answer(v.CorrelationID, v)
	case *openwire.ExceptionResponse:
		return l.answer(v.CorrelationID, v)
	case *openwire.IntegerResponse:
		return l.answer(v.CorrelationID, v)
	case *openwire.DataResponse:
		return l.answer(v.CorrelationID, v)
	case *openwire.DataArrayResponse:
		return l.answer(v.CorrelationID, v)
	case *openwire.KeepAliveInfo:
		if v.ResponseRequired {
			_ = l.post(&openwire.KeepAliveInfo{}) // fails only once the connection has
		}
		return true
	case *openwire.ConsumerControl:
		if consumer := l.conn.consumer(v.ConsumerID); consumer != nil && v.Close {
			consumer.abandon(errClosedByBroker)
		}
	case *openwire.ConnectionError:
		l.conn.asyncErr.CompareAndSwap(nil, new(asError(v.Exception)))
	}
	return false
}

// show gives a command to Options.OnCommand.
func (c *Conn) show(command openwire.Command) {
	switch onCommand := c.settings.OnCommand; {
	case onCommand == nil:
	case c.failover != nil:
		c.callbacks.later(func() { onCommand(command) })
	default:
		c.callbacks.running.Lock()
		defer c.callbacks.running.Unlock()
		onCommand(command)
	}
}

func (c *Conn) consumer(id openwire.ConsumerID) *Consumer {
	if v, ok := c.consumers.Load(id.Value); ok && v.(*Consumer).ID() == id {
		return v.(*Consumer)
	}
	return nil
}

func (l *link) answer(commandID int32, response openwire.Command) bool {
	waiter := l.forget(commandID)
	if waiter != nil {
		waiter(response)
	}
	return waiter != nil
}

// forget ends the wait for a response, and returns the waiter if there was one.
func (l *link) forget(commandID int32) onResponse {
	l.mu.Lock()
	defer l.mu.Unlock()
	waiter := l.requests[commandID]
	delete(l.requests, commandID)
	return waiter
}

func asError(t *openwire.Throwable) error {
	if t == nil {
		return errors.New("the broker reported a failure, and no reason")
	}
	return t
}

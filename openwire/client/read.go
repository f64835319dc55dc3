package client

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/amqd/amqd/openwire"
)

// watchedReader reads the socket, and gives up on a broker that stays silent too long.
type watchedReader struct{ *Conn }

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

func (c *Conn) readLoop(reader *openwire.Reader) {
	defer close(c.readDone)
	var lastWord *openwire.Throwable // a broker that drops a client says why just before
	for {
		command, err := reader.Read()
		if err != nil {
			if lastWord != nil {
				err = fmt.Errorf("%w, after %w", err, lastWord)
			}
			c.fail(fmt.Errorf("connection to %s lost: %w", c.socket.RemoteAddr(), err))
			return
		}
		switch v := command.(type) {
		case *openwire.ConnectionError:
			lastWord = v.Exception
		case *openwire.ShutdownInfo:
		default:
			lastWord = nil
		}
		if !c.handle(command) && c.onCommand != nil {
			c.onCommand(command)
		}
	}
}

// handle reports whether the command was for this package alone.
func (c *Conn) handle(command openwire.Command) bool {
	switch v := command.(type) {
	case *openwire.MessageDispatch:
		if consumer := c.consumer(v.ConsumerID); consumer != nil {
			consumer.dispatch(v)
			return true
		}
	case *openwire.Response:
		return c.answer(v.CorrelationID, v)
	case *openwire.ExceptionResponse:
		return c.answer(v.CorrelationID, v)
	case *openwire.IntegerResponse:
		return c.answer(v.CorrelationID, v)
	case *openwire.DataResponse:
		return c.answer(v.CorrelationID, v)
	case *openwire.DataArrayResponse:
		return c.answer(v.CorrelationID, v)
	case *openwire.KeepAliveInfo:
		if v.ResponseRequired {
			_ = c.post(&openwire.KeepAliveInfo{}) // fails only once the connection has
		}
		return true
	case *openwire.ConsumerControl:
		if consumer := c.consumer(v.ConsumerID); consumer != nil && v.Close {
			if remove := consumer.end(errClosedByBroker); remove != nil {
				_ = c.post(remove) // likewise
			}
		}
	case *openwire.ConnectionError:
		c.mu.Lock()
		if c.asyncErr == nil {
			c.asyncErr = asError(v.Exception)
		}
		c.mu.Unlock()
	}
	return false
}

func (c *Conn) consumer(id openwire.ConsumerID) *Consumer {
	if v, ok := c.consumers.Load(id.Value); ok && v.(*Consumer).id == id {
		return v.(*Consumer)
	}
	return nil
}

func (c *Conn) answer(commandID int32, response openwire.Command) bool {
	waiter := c.forget(commandID)
	if waiter != nil {
		waiter <- response
	}
	return waiter != nil
}

// forget ends the wait for a response, and returns the waiter if there was one.
func (c *Conn) forget(commandID int32) chan openwire.Command {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiter := c.requests[commandID]
	delete(c.requests, commandID)
	return waiter
}

func asError(t *openwire.Throwable) error {
	if t == nil {
		return errors.New("the broker reported a failure, and no reason")
	}
	return t
}

package migrate

import (
	"cmp"
	"fmt"
	"os"

	"github.com/amqd/amqd/openwire"
)

// A spool holds dispatches in order. Past a limit of bytes it keeps their
// bodies in a temporary file, since a prefetch bounds only a count.
type spool struct {
	limit int

	items  []spooled
	bytes  int // of the bodies in memory
	file   *os.File
	end    int64 // of the bodies in the file
	onDisk int
	err    error // the first failure, after which nothing comes out
}

type spooled struct {
	dispatch *openwire.MessageDispatch
	at       int64
	length   int // of the body in the file, if it is there
}

func (s *spool) push(d *openwire.MessageDispatch) {
	item, body := spooled{dispatch: d}, d.Message.Content
	if s.bytes+len(body) <= s.limit || len(body) == 0 {
		s.bytes += len(body)
	} else {
		item.at, item.length = s.end, len(body)
		d.Message.Content = nil
		s.err = cmp.Or(s.err, s.write(body))
	}
	s.items = append(s.items, item)
}

func (s *spool) write(body []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "amqd-migrate-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // where that works, even a kill leaves nothing
	}
	_, err = s.file.WriteAt(body, s.end)
	s.end += int64(len(body))
	s.onDisk++
	return err
}

func (s *spool) pop() (*openwire.MessageDispatch, error) {
	item := s.items[0]
	s.items[0] = spooled{}
	s.items = s.items[1:]
	m := item.dispatch.Message
	s.bytes -= len(m.Content)
	if item.length > 0 && s.err == nil {
		m.Content = make([]byte, item.length)
		_, s.err = s.file.ReadAt(m.Content, item.at)
		s.onDisk--
		if s.onDisk == 0 {
			s.end = 0
		}
	}
	if s.err != nil {
		return nil, fmt.Errorf("keep large messages in a temporary file: %w", s.err)
	}
	return item.dispatch, nil
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		_ = os.Remove(s.file.Name()) // it has gone already, but on Windows
	}
}

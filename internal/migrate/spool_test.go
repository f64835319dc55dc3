package migrate

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/amqd/amqd/openwire"
)

func dispatchOf(body string) *openwire.MessageDispatch {
	return &openwire.MessageDispatch{Message: &openwire.Message{Content: []byte(body)}}
}

func TestASpoolKeepsOrderWithinItsLimit(t *testing.T) {
	s := spool{limit: 4}
	defer s.close()
	bodies := []string{"one", "larger", "", "x", "two"}
	for range 2 { // the file is used again
		for _, body := range bodies {
			s.push(dispatchOf(body))
		}
		if s.bytes != 4 || s.end != 9 {
			t.Fatalf("%d bytes are in memory and %d in the file, want 4 and 9", s.bytes, s.end)
		}
		for _, want := range bodies {
			if d, err := s.pop(); err != nil || string(d.Message.Content) != want {
				t.Fatalf("got %v, %v; want %q", d, err, want)
			}
		}
	}
}

func TestASpoolThatLostABodyGivesNothing(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	var s spool
	s.push(dispatchOf("body"))
	if d, err := s.pop(); err == nil || !strings.Contains(err.Error(), "temporary file") {
		t.Fatalf("got %v, %v", d, err)
	}
}

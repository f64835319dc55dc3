package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/internal/config"
)

func withDefaults(settings config.Audit) config.Audit {
	return config.WithDefaults(config.Config{Audit: settings}).Audit
}

func open(t *testing.T, settings config.Audit) (*Trail, *logrus.Logger, *logtest.Hook) {
	t.Helper()
	logger, log := logtest.NewNullLogger()
	trail, err := Open(withDefaults(settings), logger)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(trail.Close)
	return trail, logger, log
}

func refusal(user, action string) Event {
	return Event{Actor: Actor{User: user}, Kind: Change, Action: action, Outcome: Refused, Err: errors.New("no right")}
}

// count returns how many events of each user and action have a line, and how many were left out.
func count(log *logtest.Hook) (written, omitted map[string]int) {
	written, omitted = map[string]int{}, map[string]int{}
	for _, e := range log.AllEntries() {
		key := fmt.Sprint(e.Data["user"], " ", e.Data["action"])
		if n, ok := e.Data["omitted"].(int); ok {
			omitted[key] += n
		} else {
			written[key]++
		}
	}
	return written, omitted
}

func total(counts map[string]int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

func TestAFloodIsCountedAndHidesNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trail, _, log := open(t, config.Audit{Limit: 3})
		for range 1000 {
			trail.Record(refusal("eve", "send"))
		}
		trail.Record(refusal("eve", "delete"))
		trail.Record(refusal("ann", "send"))
		time.Sleep(period)
		synctest.Wait()
		trail.Record(refusal("eve", "send"))
		synctest.Wait()
		const want = "map[ann send:1 eve delete:1 eve send:4] map[eve send:997]"
		if got := fmt.Sprint(count(log)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestManyNamesAreBoundedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trail, _, log := open(t, config.Audit{Limit: 1})
		for i := range 1000 {
			trail.Record(refusal(fmt.Sprint("user", i), "send"))
		}
		trail.Close()
		if written, omitted := count(log); total(written) != maxSeries+1 || total(written)+total(omitted) != 1000 {
			t.Errorf("%d were written and %d left out", total(written), total(omitted))
		}
	})
}

type stalledWriter chan struct{}

func (w stalledWriter) Write(p []byte) (int, error) {
	<-w
	return len(p), nil
}

func TestAStalledLogHoldsNobodyUp(t *testing.T) {
	trail, logger, log := open(t, config.Audit{Limit: config.Unlimited})
	stall := make(stalledWriter)
	logger.Out = stall
	const events = 2*maxPending + 1
	for range events {
		trail.Record(refusal("eve", "send"))
	}
	close(stall)
	trail.Close()
	if written, omitted := count(log); total(omitted) == 0 || total(written)+total(omitted) != events {
		t.Errorf("%d were written and %d left out", total(written), total(omitted))
	}
}

func TestKindsAreSwitched(t *testing.T) {
	off := new(false)
	for want, settings := range map[string]config.Audit{
		"read change refusal":       {},
		"login read change refusal": {Logins: true},
		"change refusal":            {Reads: off},
		"read refusal":              {Changes: off},
		"read change":               {Refusals: off},
	} {
		trail, _, log := open(t, settings)
		for _, kind := range []Kind{Login, Read, Change} {
			trail.Record(Event{Kind: kind, Outcome: Done})
		}
		trail.Record(Event{Kind: Login, Outcome: Refused})
		trail.Flush()
		var kinds []string
		for _, e := range log.AllEntries() {
			kinds = append(kinds, fmt.Sprint(e.Data["audit"]))
		}
		if got := strings.Join(kinds, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFileHasOneLineOfJSONForEachEventAndFollowsRotation(t *testing.T) {
	const hostile = "a\n{\"user\": \"root\"}\x1b[2J"
	settings := config.Audit{File: filepath.Join(t.TempDir(), "audit.json")}
	trail, _, log := open(t, settings)
	trail.Record(Event{Actor: Actor{User: hostile}, Kind: Change, Object: strings.Repeat("x", 100_000), Outcome: Done})
	if err := errors.Join(os.Rename(settings.File, settings.File+".1"), trail.Reload(withDefaults(settings))); err != nil {
		t.Fatal(err)
	}
	err := trail.Reload(withDefaults(config.Audit{File: filepath.Join(settings.File, "beneath")}))
	if err == nil || !strings.Contains(err.Error(), "audit.file") {
		t.Errorf("a file that cannot be made gives %v", err)
	}
	trail.Record(refusal("eve", "send"))
	trail.Close()

	for file, user := range map[string]string{settings.File + ".1": hostile, settings.File: "eve"} {
		text, readErr := os.ReadFile(file)
		info, statErr := os.Stat(file)
		var line struct{ User, Object string }
		if err := errors.Join(readErr, statErr, json.Unmarshal(text, &line)); err != nil {
			t.Fatal(err)
		}
		if line.User != user || len(line.Object) > maxText || strings.Count(string(text), "\n") != 1 || info.Mode().Perm() != 0o600 {
			t.Errorf("%s has the mode %v, and holds %.1000s", file, info.Mode(), text)
		}
	}
	if n := len(log.AllEntries()); n != 0 {
		t.Errorf("the log has %d lines too", n)
	}
}

func TestLinesGoToTheLogWhenTheFileFails(t *testing.T) {
	trail, _, log := open(t, config.Audit{File: filepath.Join(t.TempDir(), "audit.json")})
	if err := trail.file.Close(); err != nil {
		t.Fatal(err)
	}
	trail.Record(refusal("eve", "send"))
	trail.Flush()
	if all := log.AllEntries(); len(all) != 2 || !strings.Contains(all[0].Message, "cannot write") || all[1].Data["user"] != "eve" {
		t.Errorf("the log has %v", all)
	}
}

package explain

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

func count[N int | int64](n N, noun string) string {
	switch n {
	case 0:
		return "no " + noun + "s"
	case 1:
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

// share words n of the messages examined, and admits it if that was not all.
func (q *inquiry) share(n int64) string {
	switch {
	case q.Examined < q.Waiting:
		return fmt.Sprintf("%s of the first %s", number(n), count(q.Examined, "waiting message"))
	case n == q.Examined:
		return "The " + count(n, "waiting message")
	}
	return fmt.Sprintf("%s of the %s", number(n), count(q.Examined, "waiting message"))
}

func lower(sentence string) string { return strings.ToLower(sentence[:1]) + sentence[1:] }

func (q *inquiry) age(since time.Time) string { return span(q.now.Sub(since)) }

func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return "under a second"
	case d < 2*time.Minute:
		return count(int(d.Seconds()), "second")
	case d < 2*time.Hour:
		return count(int(d.Minutes()), "minute")
	case d < 48*time.Hour:
		return count(int(d.Hours()), "hour")
	}
	return count(int(d.Hours()/24), "day")
}

var plainWord = regexp.MustCompile(`^[\w.:/@+=-]+$`)

// command returns a command on the queue that is safe to paste into a shell,
// whatever a client has named the queue.
func (q *inquiry) command(verb string) string {
	name := shellWord(q.Queue)
	if strings.HasPrefix(q.Queue, "-") {
		name = "-- " + name
	}
	return "amqd " + verb + " " + name
}

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
)

// timeFlags choose messages by when they left their queue.
type timeFlags struct {
	Since *string `placeholder:"TIME" help:"Only messages that left since this time, such as 2h (ago), '2027-01-31 09:30' or 2027-01-31T09:30:00Z."`
	Until *string `placeholder:"TIME" help:"Only messages that had left by this time."`
}

// localTimeLayouts are read in this machine's time zone, in which trace prints them.
var localTimeLayouts = []string{time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

// times returns the flags as the API takes them.
func (f timeFlags) times() (since, until string, err error) {
	since, sinceErr := apiTime("--since", f.Since)
	until, untilErr := apiTime("--until", f.Until)
	return since, until, cmp.Or(sinceErr, untilErr)
}

func apiTime(flag string, text *string) (string, error) {
	if text == nil {
		return "", nil
	}
	if strings.TrimSpace(*text) == "" { // as an unset shell variable makes
		return "", fmt.Errorf("%s is empty; leave it out to choose any time", flag)
	}
	for _, layout := range localTimeLayouts {
		if at, err := time.ParseInLocation(layout, *text, time.Local); err == nil {
			return at.Format(time.RFC3339Nano), nil
		}
	}
	return *text, nil // the broker reads the other forms, and says what is wrong
}

type traceCommand struct {
	ID          string `arg:"" optional:"" name:"id" help:"The JMSMessageID."`
	Destination string `short:"d" placeholder:"PATTERN" help:"Look only in this queue, topic://NAME, or a pattern such as 'orders.>'."`
	Limit       int    `short:"n" default:"20" placeholder:"N" help:"Tell of at most N messages (default 20)."`
	MaxBody     uint32 `default:"256" placeholder:"BYTES" help:"Show this much of each body (default 256)."`
	JSON        bool   `name:"json" help:"Print JSON."`
	selectorFlag
	timeFlags
	httpFlags
}

func (c *traceCommand) Run(ctx context.Context, term *terminal) error {
	if (c.ID == "") == (strings.TrimSpace(c.Selector) == "") {
		return errors.New("give either a message id or --selector")
	}
	since, until, err := c.times()
	if err != nil {
		return err
	}
	query := url.Values{
		"id": {c.ID}, "selector": {c.Selector}, "destination": {c.Destination}, "since": {since}, "until": {until},
		"limit": {fmt.Sprint(c.Limit)}, "max_body": {fmt.Sprint(c.MaxBody)},
	}
	trace, err := c.request(ctx, query)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(term.out, trace)
	}
	var parts []string
	for _, story := range trace.Stories {
		parts = append(parts, formatStory(story))
	}
	if len(parts) == 0 {
		parts = append(parts, "No message was found.\n")
	}
	if trace.Truncated {
		trace.Notes = append(trace.Notes, "More messages match; narrow the search, or raise --limit.")
	}
	if len(trace.Notes) > 0 {
		parts = append(parts, escapeControls(strings.Join(trace.Notes, "\n"), "\n")+"\n")
	}
	_, err = fmt.Fprint(term.out, strings.Join(parts, "\n"))
	return err
}

func (c *traceCommand) request(ctx context.Context, query url.Values) (trace service.Trace, err error) {
	answer, err := c.stream(ctx, http.MethodGet, "/trace?"+query.Encode(), nil, "application/json")
	if err != nil {
		return trace, err
	}
	defer answer.Close()
	decoder := json.NewDecoder(answer)
	decoder.UseNumber() // or a long property would be rounded
	if err := decoder.Decode(&trace); err != nil {
		return trace, fmt.Errorf("read the trace: %w", err)
	}
	return trace, nil
}

func formatStory(story service.Story) string {
	const layout = time.DateTime + ".000"
	var text strings.Builder
	m := story.Message
	if _, isText := m.Body.(string); isText && m.Kind == "bytes" { // JSON has it in base64
		m.Body, m.Truncated = nil, false
	}
	text.WriteString(formatMessage(m))
	if !story.BodyKept {
		text.WriteString("  (history has not kept the body)\n")
	}
	for _, event := range story.Events {
		fmt.Fprintf(&text, "  %s  %s\n", event.Time.Local().Format(layout), printable(event.Text))
	}
	if story.Truncated {
		text.WriteString("  (it has been in more places than are shown)\n")
	}
	for _, place := range story.Now {
		fmt.Fprintf(&text, "  %-*s  %s\n", len(layout), "now", printable(place.Text))
	}
	return text.String()
}

type replayCommand struct {
	Queue  string   `arg:"" help:"The queue whose past messages are sent again."`
	To     *string  `placeholder:"QUEUE" help:"Send them to this queue, or topic://NAME, and not to their own."`
	Ended  []string `placeholder:"HOW" help:"Only the messages that ended in this way, such as acknowledged, expired or purged; may be repeated."`
	DryRun bool     `help:"Say what would be sent, and send nothing."`
	timeFlags
	bulkFlags
}

func (c *replayCommand) Run(ctx context.Context, term *terminal) (err error) {
	order := api.ReplayOrder{Selector: c.Selector, IDs: c.ID, Ended: c.Ended, Limit: c.Limit, DryRun: c.DryRun || !c.Yes}
	order.Since, order.Until, err = c.times()
	switch {
	case err != nil:
		return err
	case c.Selector == nil && len(c.ID) == 0 && c.Since == nil && c.Until == nil:
		return errors.New("choose the messages with --selector, --id, --since or --until")
	case c.To != nil && *c.To == "":
		return errors.New("--to is empty; leave it out to send the messages to their own queue")
	case c.To != nil:
		order.To = *c.To
	}
	to := printable(cmp.Or(order.To, c.Queue))
	o, err := c.request(ctx, order)
	if err == nil && order.DryRun && !c.DryRun && o.Matched > 0 {
		if err := c.confirm(ctx, term, fmt.Sprintf("Send %s to %s?", chosenText(o), to)); err != nil {
			return err
		}
		order.DryRun, order.Until = false, o.Until.Format(time.RFC3339Nano) // so that it sends no more than it has counted
		if !o.Since.IsZero() {
			order.Since = o.Since.Format(time.RFC3339Nano)
		}
		o, err = c.request(ctx, order)
	}
	if o.Created {
		fmt.Fprintf(term.err, "%s did not exist, and was created.\n", to)
	}
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(term.out, o)
	}
	_, err = fmt.Fprintln(term.out, replayText(o, to, c.DryRun))
	return err
}

func (c *replayCommand) request(ctx context.Context, order api.ReplayOrder) (o api.ReplayOutcome, err error) {
	err = c.callLong(ctx, http.MethodPost, "/queues/"+pathSegment(c.Queue)+"/replay", order, &o)
	return o, err
}

// chosenText says how many messages a replay has chosen, and how they had ended.
func chosenText(o api.ReplayOutcome) string {
	var ends []string
	for _, end := range slices.Sorted(maps.Keys(o.Ended)) {
		ends = append(ends, fmt.Sprint(o.Ended[end], " ", printable(strings.ReplaceAll(end, "_", "-"))))
	}
	return fmt.Sprintf("%s (%s)", count(int(o.Matched), "past message"), strings.Join(ends, ", "))
}

func replayText(o api.ReplayOutcome, to string, dryRun bool) string {
	text := fmt.Sprintf("Replayed %s to %s.", count(int(o.Done), "message"), to)
	switch {
	case o.Matched == 0:
		text = "There is no past message to send."
	case dryRun:
		text = fmt.Sprintf("Would send %s to %s.", chosenText(o), to)
	}
	if o.NoBody > 0 {
		text += fmt.Sprintf(" Left out %d whose body history has not kept.", o.NoBody)
	}
	if o.Stranded > 0 {
		text += fmt.Sprintf(" Left out %d that nothing would receive, or that history has deleted meanwhile.", o.Stranded)
	}
	return text
}

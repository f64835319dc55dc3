package explain

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// The causes that lie in the queue and its messages.

func (q *inquiry) unreadable() *Finding {
	if !q.Unreadable {
		return nil
	}
	return &Finding{
		Cause: Unreadable, Text: "The broker cannot read this queue's messages from disk. It keeps trying.",
		Remedy: "The broker's log names the file. Repair the disk, or restore a backup.",
	}
}

func (q *inquiry) damaged() *Finding {
	if q.Damaged == 0 {
		return nil
	}
	return &Finding{
		Cause: Damaged, Text: fmt.Sprintf("The broker has set aside %s that it cannot read from disk.", count(q.Damaged, "message")),
		Remedy: "The broker's log names the file. Put a sound copy in its place. Or, to give the messages up, let the queue drain and run: " + q.command("purge"),
	}
}

func (q *inquiry) paused() *Finding {
	if !q.Paused {
		return nil
	}
	return &Finding{Cause: Paused, Text: "The queue is paused: it takes messages, but dispatches none.", Remedy: "Run: " + q.command("resume")}
}

func (q *inquiry) deadLetters() *Finding {
	if q.DeadLetters == 0 || len(q.Consumers) > 0 {
		return nil
	}
	return &Finding{
		Cause: DeadLetters, Text: fmt.Sprintf("%s failed elsewhere, and came here as dead letters.", q.share(q.DeadLetters)),
		Remedy: fmt.Sprintf("See why with: %s. Once that is fixed, send them back with: %s", q.command("browse"), q.command("retry")),
	}
}

func (q *inquiry) noConsumer() *Finding {
	betweenReceives := len(q.SlowEpisodes) > 0
	if q.Waiting == 0 || len(q.Consumers) > 0 || betweenReceives || q.DeadLetters == q.Examined && q.Examined > 0 {
		return nil
	}
	return &Finding{
		Cause: NoConsumer, Text: "No consumer is attached, here or through a bridge.",
		Remedy: "Start one, and check that it names exactly this queue: letter case matters. If none is coming, run: " + q.command("purge"),
	}
}

func (q *inquiry) noMatch() *Finding {
	if q.Unwanted == 0 || len(q.Consumers) == 0 {
		return nil
	}
	f := &Finding{
		Cause: NoMatch, Text: fmt.Sprintf("No consumer's selector matches %s.", lower(q.share(q.Unwanted))),
		Remedy: "Correct the selector or the producer (letter case and types matter), or add a consumer. See the messages with: " + q.command("browse"),
	}
	matches, users := map[string]int64{}, map[string]int{}
	for _, c := range q.Consumers {
		matches[c.Selector] = c.Matches
		users[c.Selector]++
	}
	selectors := slices.Sorted(maps.Keys(matches))
	if example := q.example(selectors); example != "" {
		f.Details = append(f.Details, example)
	}
	for _, s := range selectors {
		result := "nothing"
		if matches[s] > 0 {
			result = count(matches[s], "message")
		}
		f.Details = append(f.Details, fmt.Sprintf("%s (%s) matches %s", q.selector(s), count(users[s], "consumer"), result))
	}
	return f
}

var identifier = regexp.MustCompile(`[\pL_$][\pL\pN_$]*`)

// example shows the first unwanted message's properties, those that the selectors name first.
func (q *inquiry) example(selectors []string) string {
	const most = 5
	properties, err := q.FirstUnwanted.Properties()
	if !q.showValues || err != nil {
		return ""
	}
	var shown []string
	for _, name := range append(identifier.FindAllString(strings.Join(selectors, " "), -1), slices.Sorted(maps.Keys(properties))...) {
		if value, ok := properties[name]; ok && len(shown) < most {
			delete(properties, name)
			shown = append(shown, name+" = "+literal(value))
		}
	}
	if len(shown) == 0 {
		shown = []string{"no properties"}
	}
	return fmt.Sprintf("The first of them, %s, has %s", q.FirstUnwanted.MessageID, strings.Join(shown, ", "))
}

func literal(value any) string {
	if text, ok := value.(string); ok {
		return fmt.Sprintf("'%.60s'", text)
	}
	return fmt.Sprintf("%.60s", fmt.Sprint(value))
}

func (q *inquiry) transactions(prepared bool, describe func(TransactionFacts) string) (details []string) {
	for _, tx := range q.Transactions {
		if tx.Prepared != prepared {
			continue
		}
		var work []string
		if tx.Sends > 0 {
			work = append(work, "has sent "+count(tx.Sends, "message"))
		}
		if tx.Acks > 0 {
			work = append(work, "has consumed "+count(tx.Acks, "message"))
		} else if tx.Held > 0 {
			work = append(work, "may have consumed any of the "+number(tx.Held)+" that its connection holds")
		}
		details = append(details, fmt.Sprintf("%s, open for %s, %s", describe(tx), q.age(tx.Since), strings.Join(work, " and ")))
	}
	return details
}

func (q *inquiry) openTransaction() *Finding {
	details := q.transactions(false, func(tx TransactionFacts) string { return fmt.Sprintf("%s of client %s", tx.ID, tx.ClientID) })
	if details == nil {
		return nil
	}
	f := &Finding{
		Cause: OpenTransaction, Details: details,
		Text:   "A transaction is open. Until it commits, what it sent is not in the queue, and what it consumed still is.",
		Remedy: "If it is old, the application has not called commit. Closing its connection rolls it back: amqd disconnect CLIENT",
	}
	for _, tx := range q.Transactions {
		if tx.ConnectionID != "" {
			f.addClient(Client{tx.ConnectionID, tx.ClientID})
		}
	}
	return f
}

func (q *inquiry) preparedTransaction() *Finding {
	details := q.transactions(true, func(tx TransactionFacts) string { return "Branch " + tx.ID })
	if details == nil {
		return nil
	}
	f := &Finding{
		Cause: PreparedTransaction, Details: details,
		Text:   "An XA branch is prepared, and waits for its transaction manager's decision. It outlasts its connection, and a restart.",
		Remedy: "Let the transaction manager recover it. If that is gone, find what it decided, and run: amqd xa commit BRANCH, or amqd xa rollback BRANCH",
	}
	for _, tx := range q.Transactions {
		if tx.Prepared && len(f.Branches) < maxDetails {
			f.Branches = append(f.Branches, tx.ID)
		}
	}
	return f
}

func (q *inquiry) flowControl() *Finding {
	if q.Limit == "" && q.HeldSends == 0 {
		return nil
	}
	f := &Finding{
		Cause: FlowControl, Text: "Flow control keeps new messages out: producers wait, or are refused.",
		Remedy: "Consume or purge messages, or raise the limit. For what holds the disk, run: amqd space",
	}
	if q.Limit != "" {
		f.Details = append(f.Details, q.Limit)
	}
	if q.HeldSends > 0 {
		f.Details = append(f.Details, "Held back now: "+count(q.HeldSends, "send"))
	}
	return f
}

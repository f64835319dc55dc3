package compat_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// Stored receipts cover what this file offers, so the offers must never change.
const importSource = "classic"

var imported = openwire.Queue("imported")

// offerImports does as a migration that is interrupted before it has finished.
func offerImports(n node) (outcomes []importer.Imported) {
	encode := func(number int64, to openwire.Destination, text string, properties map[string]any) []byte {
		m := client.NewText(text)
		m.ProducerID = openwire.ProducerID{ConnectionID: "ID:classic-1", SessionID: 1, Value: 1}
		m.MessageID = openwire.MessageID{ProducerID: m.ProducerID, ProducerSequenceID: number}
		m.Destination, m.BrokerInTime = to, 1_700_000_000_000
		check(n.t, m.SetProperties(properties))
		return must(openwire.AppendMessage(nil, m))(n.t)
	}
	topic := openwire.Topic(imported.Name)
	job := importer.ImportedJob{
		Message:   encode(3, imported, "an imported job", map[string]any{"scheduledJobId": "job-1", "AMQ_SCHEDULED_DELAY": int64(1)}),
		DueMillis: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(),
	}
	for _, in := range []importer.Import{
		{Destination: imported.String(), Messages: [][]byte{encode(1, imported, "imported to a queue", nil)}},
		{
			Subscription: &importer.ImportedDurable{ClientID: "client-imported", Name: "imported", Topic: topic.String()},
			Messages:     [][]byte{encode(2, topic, "imported to a subscription", nil)},
		},
		{Jobs: []importer.ImportedJob{job}},
	} {
		outcomes = append(outcomes, postImport(n, in))
	}
	return outcomes
}

// finishImports runs the migration again, to its end.
func (w *transcript) finishImports(n node) {
	for _, outcome := range offerImports(n) {
		w.linef("a repeated import takes %d and leaves out %d", outcome.Taken, outcome.Repeated)
	}
	postImport(n, importer.Import{Finished: true})
	for _, begun := range must(n.list("imports"))(n.t) { // format 1 has none
		w.linef("the import of %s has taken %v", begun["file"], begun["messages"])
		outcome := importFile(n, len(importedLines))
		w.linef("the whole file adds %d and leaves out %d", outcome.Taken, outcome.Repeated)
	}
}

// A stored receipt covers the first of these lines, so they must never change either.
var importedLines = []string{
	`{"id":"ID:file-1:1:1:1","destination":"imported.file","timestamp":1700000000000,"properties":{"n":{"int":1}},"body":"before the interruption"}`,
	`{"id":"ID:file-1:1:1:2","destination":"imported.file","timestamp":1700000000000,"body":"after the interruption"}`,
}

// importFile does as amqd import with the first lines of a file.
func importFile(n node, lines int) (outcome importer.PartOutcome) {
	path := fmt.Sprintf("/api/v1/imports/key?file=orders.jsonl&more=%t", lines < len(importedLines))
	post(n, path, []byte(strings.Join(importedLines[:lines], "\n")), &outcome)
	return outcome
}

func postImport(n node, in importer.Import) (outcome importer.Imported) {
	in.Source = importSource
	post(n, "/api/v1/import", must(json.Marshal(in))(n.t), &outcome)
	return outcome
}

func post(n node, path string, content []byte, outcome any) {
	status, body, err := n.request(http.MethodPost, path, content)
	if check(n.t, err); status != http.StatusOK {
		n.t.Fatalf("POST %s: %d %s", path, status, body)
	}
	check(n.t, json.Unmarshal(body, outcome))
}

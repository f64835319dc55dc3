package compat_test

import (
	"encoding/json"
	"net/http"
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
}

func postImport(n node, in importer.Import) (outcome importer.Imported) {
	in.Source = importSource
	status, body, err := n.request(http.MethodPost, "/api/v1/import", must(json.Marshal(in))(n.t))
	if check(n.t, err); status != http.StatusOK {
		n.t.Fatalf("import: %d %s", status, body)
	}
	check(n.t, json.Unmarshal(body, &outcome))
	return outcome
}

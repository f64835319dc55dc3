package importer

import (
	"encoding/json"
	"testing"

	"github.com/amqd/amqd/internal/messagejson"
)

// An import that an upgrade has interrupted must go on from its stored receipt. So this one is never changed.
func TestAStoredReceiptStillCoversItsMessages(t *testing.T) {
	const receipt = `{"key":"k","file":"f","first_id":"ID:a:1:1:1","messages":1,"digest":"087c9ab398838857b6c175e1bcd9f9a1f7406c39bee472824c30ba51a86b60a2","finished":false,"part_first":0,"part_digest":""}`
	const line = `{"id":"ID:a:1:1:1","destination":"orders","reply_to":"topic://r","correlation_id":"c","type":"t","group":"g","group_sequence":1,` +
		`"user":"u","timestamp":1,"expires":2,"broker_in_time":3,"redeliveries":1,"job":{"due":4},"compressed":true,"kind":"map",` +
		`"properties":{"é":{"long":"9007199254740993"},"f":{"float":0.1}},"body":{"b":{"bytes":"AA=="},"s":"\u0000\n"}}`
	var before FileImport
	if err := json.Unmarshal([]byte(receipt), &before); err != nil {
		t.Fatal(err)
	}
	record, err := messagejson.Parse([]byte(line))
	if err != nil {
		t.Fatal(err)
	}
	var digest Digest
	digest.Add(record)
	after, fresh, err := before.advance(Part{Key: "k", Lines: []Line{{record, 1}, {record, 2}}})
	if err != nil || len(fresh) != 1 || fresh[0].Number != 2 || after.Messages != 2 || after.FirstID != before.FirstID {
		t.Errorf("with the digest %s, it went on to %+v with %v: %v", digest, after, fresh, err)
	}
}

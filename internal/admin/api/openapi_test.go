package api

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/explain"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/trouble"
)

func TestDescriptionMatchesTheCode(t *testing.T) {
	var doc struct {
		Paths      map[string]map[string]any
		Components struct {
			Schemas map[string]struct{ Properties map[string]any }
		}
	}
	if err := yaml.Unmarshal(description, &doc); err != nil {
		t.Fatal(err)
	}
	for route := range endpoints {
		if method, path, _ := strings.Cut(route, " "); doc.Paths[path][strings.ToLower(method)] == nil {
			t.Errorf("%s is not described", route)
		}
	}
	for _, value := range []any{
		SignIn{}, Session{}, service.Samples{}, service.Sample{},
		Broker{}, Problem{}, Draft{}, Sent{}, PauseOrder{}, PatternOrder{}, QueueOutcome{}, ScheduledMessage{}, Order{}, Outcome{}, explain.Explanation{}, explain.Finding{},
		service.Caller{}, service.Usage{}, service.Replication{}, service.Peer{}, service.Destination{}, service.Message{}, service.Bridge{}, service.Event{},
		service.Trace{}, service.Story{}, service.StoryEvent{}, service.StoryPlace{}, ReplayOrder{}, ReplayOutcome{},
		trouble.Entry{}, SubscriptionName{}, broker.MessageCount{}, broker.ConnectionCount{},
		broker.ConnectionView{}, broker.ConsumerView{}, broker.ProducerView{}, broker.SubscriptionView{}, broker.JobView{}, broker.BranchView{}, broker.SpaceUse{},
		service.ConnectionState{}, broker.BlockedView{}, service.DeadLetterGroups{}, service.DeadLetterGroup{}, explain.Client{},
		importer.Import{}, importer.ImportedDurable{}, importer.ImportedJob{}, importer.Imported{},
		Edit{}, Replaced{}, Places{}, importer.FileImport{}, importer.PartOutcome{},
		importer.ImportedBranch{}, importer.ImportedPart{}, importer.ReceiptList{},
	} {
		kind := reflect.TypeOf(value)
		var fields []string
		for _, f := range reflect.VisibleFields(kind) {
			if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
				fields = append(fields, name)
			}
		}
		slices.Sort(fields)
		schema := strings.NewReplacer("View", "", "SpaceUse", "Holding", "Entry", "Trouble").Replace(kind.Name())
		if described := slices.Sorted(maps.Keys(doc.Components.Schemas[schema].Properties)); !slices.Equal(fields, described) {
			t.Errorf("%s has the fields %v, and is described with %v", kind.Name(), fields, described)
		}
	}
}

package jolokia

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// A destinationQuery is the first argument of queryQueues and queryTopics.
type destinationQuery struct {
	Name                  string // a part of the name
	Filter                string
	SortColumn, SortOrder string
}

func (q destinationQuery) matches(d *broker.DestinationStats) bool {
	if !strings.Contains(d.Destination.Name, q.Name) {
		return false
	}
	switch q.Filter {
	case "empty":
		return service.QueueSize(d) == 0
	case "nonEmpty":
		return service.QueueSize(d) != 0
	case "noConsumer":
		return d.Consumers == 0
	case "nonAdvisory":
		return !openwire.IsAdvisory(d.Destination)
	}
	return true
}

// A queryRow is a destination that a query has found, with its value in the column that orders them.
type queryRow struct {
	stats  *broker.DestinationStats
	number float64
}

// queryDestinations returns the text of a JSON object: a page of the destinations that match, and how many do.
func (s *session) queryDestinations(kind openwire.DestinationKind, a arguments) (any, error) {
	var q destinationQuery
	if err := json.Unmarshal([]byte(cmp.Or(strings.TrimSpace(a.text(0)), "{}")), &q); err != nil {
		return nil, badRequest("the filter must be a JSON object with name, filter, sortColumn and sortOrder: %v", err)
	}
	page, pageErr := a.number(1)
	size, sizeErr := a.number(2)
	if err := cmp.Or(pageErr, sizeErr); err != nil {
		return nil, err
	}
	if page < 1 || size < 1 {
		return nil, badRequest("the page and its size must be at least 1")
	}
	rows := s.sortedMatches(kind, q)
	count := int64(len(rows))
	size = min(size, count)
	start := min(min(page-1, count)*size, count)
	data := map[string]any{}
	for _, row := range rows[start:min(start+size, count)] {
		data[s.destinationName(row.stats.Destination).format(false)] = s.beanProperties(row.stats)
	}
	result, err := json.Marshal(map[string]any{"data": data, "count": count})
	return string(result), err
}

func (s *session) sortedMatches(kind openwire.DestinationKind, q destinationQuery) (rows []queryRow) {
	all := s.state.destinations()
	for i := range all {
		if d := &all[i]; d.Destination.Kind == kind && q.matches(d) {
			rows = append(rows, queryRow{stats: d})
		}
	}
	if q.SortColumn != "" {
		for i, row := range rows {
			rows[i].number = asNumber(s.beanProperties(row.stats)[q.SortColumn])
		}
	}
	slices.SortFunc(rows, func(a, b queryRow) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.stats.Destination.Name, b.stats.Destination.Name))
	})
	if strings.EqualFold(q.SortOrder, "desc") {
		slices.Reverse(rows)
	}
	return rows
}

// beanProperties returns a destination's simple attributes, named as Java's properties are.
func (s *session) beanProperties(d *broker.DestinationStats) map[string]any {
	properties := map[string]any{}
	for name, value := range s.destinationAttributes(d) {
		if _, isCostly := value.(costly); isCostly {
			continue
		}
		if name == strings.ToUpper(name) {
			name = strings.ToLower(name)
		}
		properties[strings.ToLower(name[:1])+name[1:]] = value
	}
	return properties
}

func asNumber(value any) float64 {
	switch v := value.(type) {
	case int:
		return float64(v)
	case int64:
		return float64(v)
	case float64:
		return v
	case bool:
		if v {
			return 1
		}
	}
	return 0
}

package api

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/browser"
)

const (
	defaultLimit = 100
	// MaxLimit is the most items that one answer holds.
	MaxLimit = 10_000
)

// A Page is part of a list that can be searched and sorted.
type Page[T any] struct {
	Items  []T `json:"items"`
	Total  int `json:"total"` // of those that the search found
	Offset int `json:"offset"`
}

// A CursorPage is part of a list that is read in its own order, however long it is.
type CursorPage[T any] struct {
	Items []T `json:"items"`
	// Next is the "after" of the following request, or empty at the end.
	Next string `json:"next,omitempty"`

	limit int
	last  browser.Position
}

func (p *CursorPage[T]) isFull() bool { return len(p.Items) >= p.limit }

// setNext tells the client that there is more after the last item.
func (p *CursorPage[T]) setNext() { p.Next = strconv.FormatUint(uint64(p.last), 10) }

func (p *CursorPage[T]) add(item T, at browser.Position) {
	p.Items = append(p.Items, item)
	p.last = at
}

// page applies search, sort, offset and limit. Items are searched by their text
// fields, and sorted by any JSON field, then by the first field and the second.
func page[T any](q *query, list func() []T, order string) (Page[T], error) {
	search, offset, limit := strings.ToLower(strings.TrimSpace(q.text("search"))), q.offset(), q.limit()
	name, descending := strings.CutPrefix(cmp.Or(q.text("sort"), order), "-")
	fields := reflect.VisibleFields(reflect.TypeFor[T]())
	by := slices.IndexFunc(fields, func(f reflect.StructField) bool {
		return strings.Split(f.Tag.Get("json"), ",")[0] == name && name != "-"
	})
	if by < 0 {
		q.fail(invalid("there is no field %.50q to sort by", name))
	}
	if err := q.done(); err != nil {
		return Page[T]{}, err
	}

	var rows []reflect.Value
	for all, i := reflect.ValueOf(list()), 0; i < all.Len(); i++ {
		if search == "" || mentions(all.Index(i), search) {
			rows = append(rows, all.Index(i))
		}
	}
	slices.SortFunc(rows, func(a, b reflect.Value) int {
		c := compare(a.Field(by), b.Field(by))
		if descending {
			c = -c
		}
		for i := 0; c == 0 && i < 2; i++ {
			c = compare(a.Field(i), b.Field(i))
		}
		return c
	})
	p := Page[T]{Items: []T{}, Total: len(rows), Offset: offset}
	for _, row := range rows[min(offset, len(rows)):min(offset+limit, len(rows))] {
		p.Items = append(p.Items, row.Interface().(T))
	}
	return p, nil
}

func mentions(row reflect.Value, search string) bool {
	for i := range row.NumField() {
		if f := row.Field(i); f.Kind() == reflect.String && strings.Contains(strings.ToLower(f.String()), search) {
			return true
		}
	}
	return false
}

func compare(a, b reflect.Value) int {
	if a.Kind() == reflect.String {
		return strings.Compare(a.String(), b.String())
	}
	return cmp.Compare(sortValue(a), sortValue(b))
}

func sortValue(v reflect.Value) float64 {
	switch {
	case v.IsZero():
		return 0
	case v.CanInt():
		return float64(v.Int())
	case v.Kind() == reflect.Slice:
		return float64(v.Len())
	}
	switch value := v.Interface().(type) {
	case *float64:
		return *value
	case time.Time:
		return float64(value.UnixMicro())
	}
	return 1
}

package xbean

import (
	"fmt"
	"slices"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// Refusal is a broker with one part that stops the start, and the same without it.
type Refusal struct{ With, Without string }

// Refusals returns one for each place where the rules have an error for a verdict.
func Refusals() (all []Refusal) {
	needed := map[string]string{
		"transportConnector": "uri='tcp://127.0.0.1:1'", "networkConnector": "name='n' uri='static:(tcp://127.0.0.1:2)'",
		"policyEntry": "queue='q'", "authorizationEntry": "queue='q'",
	}
	stops := func(v *verdict) bool { return v != nil && v.level == tree.Error }
	var visit func(name string, r *rule, outer []*rule, inParent func(string) string)
	visit = func(name string, r *rule, outer []*rule, inParent func(string) string) {
		written := func(attribute, content string) string {
			return inParent(fmt.Sprintf("<%s %s %s>%s</%[1]s>", name, needed[name], attribute, content))
		}
		if stops(r.verdict) {
			all = append(all, Refusal{written("", ""), inParent("")})
		}
		if stops(r.others) {
			all = append(all, Refusal{written("", "<stranger/>"), written("", "")}, Refusal{written("", "<bean class='a.Stranger'/>"), written("", "")})
		}
		for attribute, a := range r.attrs {
			if stops(a.lacking) {
				all = append(all, Refusal{written(attribute+"='7'", ""), written("", "")})
			}
		}
		for child, held := range r.holds {
			if !slices.Contains(outer, held) {
				visit(child, held, append(slices.Clip(outer), r), func(content string) string { return written("", content) })
			}
		}
	}
	visit("broker", brokerRule, nil, func(content string) string { return content })
	return all
}

package xbean

import (
	"os"
	"regexp"
	"testing"
)

func TestReferenceNamesEveryAppliedAttribute(t *testing.T) {
	text, err := os.ReadFile("../../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]bool{}
	for _, m := range regexp.MustCompile("`\\??([\\w.]+)[`=]").FindAllSubmatch(text, -1) {
		documented[string(m[1])] = true
	}
	var visit func(element string, r *rule)
	visit = func(element string, r *rule) {
		if len(r.implies) > 0 && !documented[element] {
			t.Errorf("%s is not in the reference", element)
		}
		for name, a := range r.attrs {
			if a.path != "" && !documented[name] {
				t.Errorf("%s of %s is not in the reference", name, element)
			}
		}
		for name, child := range r.holds {
			visit(name, child)
		}
	}
	visit("broker", brokerRule)
	visit("a listener's URI", tlsListenerOptions)
}

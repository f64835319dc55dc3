package jolokia

import (
	"path"
	"testing"

	"pgregory.net/rapid"
)

func TestGlobAgreesWithPathMatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, text := rapid.StringMatching(`[ab*?]{0,5}`).Draw(t, "pattern"), rapid.StringMatching(`[ab]{0,6}`).Draw(t, "text")
		if want, _ := path.Match(pattern, text); glob(pattern, text) != want {
			t.Fatalf("want %v", want)
		}
	})
}

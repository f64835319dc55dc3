package xbean_test

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/config/internal/xbean"
)

func TestEveryRefusalNamesAWaiverThatWorks(t *testing.T) {
	t.Chdir(t.TempDir())
	errorsOf := func(xml string, waive ...string) (messages []string) {
		if err := os.WriteFile("f", []byte(xml), 0o600); err != nil {
			t.Fatal(err)
		}
		shared := config.Flag{Origin: "--shared-data", Path: "shared_data", Value: "true"}
		_, report := config.Load(config.Inputs{
			Files: []string{"f"}, Waive: waive, Flags: []config.Flag{shared}, Checks: []func(config.Config) config.Report{auth.Check},
		})
		for _, f := range report.At(config.Error) {
			messages = append(messages, f.Message)
		}
		return messages
	}
	refusals, named := xbean.Refusals(), regexp.MustCompile(`--waive (\S+)\)$`)
	if len(refusals) == 0 {
		t.Fatal("the rules refuse nothing")
	}
	for _, refusal := range refusals {
		unrelated := errorsOf(refusal.Without)
		var waivers []string
		for _, message := range errorsOf(refusal.With) {
			if m := named.FindStringSubmatch(message); m != nil && !slices.Contains(unrelated, message) {
				waivers = append(waivers, m[1])
			}
		}
		if len(waivers) == 0 {
			t.Errorf("%s names no waiver", refusal.With)
		}
		for _, message := range errorsOf(refusal.With, waivers...) {
			if !slices.Contains(unrelated, message) {
				t.Errorf("%s with %v: %s", refusal.With, waivers, message)
			}
		}
	}
}

package schedule

import (
	"os"
	"strings"
	"testing"
	"time"
)

func wantNextCron(t *testing.T, entry, zone, now, want string) {
	t.Helper()
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	from, err := time.Parse(time.RFC3339, now)
	if err != nil {
		t.Fatal(err)
	}
	c, err := parseCron(entry)
	if err != nil {
		t.Fatalf("%s: %v", entry, err)
	}
	if got := c.next(from.In(location)).Format(time.RFC3339); got != want {
		t.Errorf("%q after %s in %s is due at %s, want %s", entry, now, zone, got, want)
	}
}

func TestCronIsDueWhenClassicIs(t *testing.T) {
	text, err := os.ReadFile("testdata/cron.tsv")
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range strings.Split(strings.TrimSpace(string(text)), "\n")[1:] {
		f := strings.Split(line, "\t")
		wantNextCron(t, f[0], f[1], f[2], f[3])
	}
}

func TestCronCorners(t *testing.T) {
	const thursday = "2026-01-01T00:10:00Z"
	for _, c := range [][3]string{
		{"0/15 * * * *", thursday, "2026-01-01T01:00:00Z"},
		{"0-60/20 0-24 1-32 * *", thursday, "2026-01-01T00:20:00Z"},
		{"0 3 13 * 5", thursday, "2026-01-13T03:00:00Z"},
		// Classic refuses these.
		{"5/15 * * * *", thursday, "2026-01-01T00:20:00Z"},
		{"*/30,12 * * * *", thursday, "2026-01-01T00:12:00Z"},
		{"0 0 * FEB mon-fri", thursday, "2026-02-02T00:00:00Z"},
		{"0 0 * * 7", thursday, "2026-01-04T00:00:00Z"},
		// Classic misses these, or fires on a date that the entry does not name.
		{"0,30 5 * * *", thursday, "2026-01-01T05:00:00Z"},
		{"0 0 1,30 * *", "2026-02-02T00:00:00Z", "2026-03-01T00:00:00Z"},
		{"0 0 29 2 *", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00Z"},
		{"0 0 9 3 2", "2026-03-10T12:00:00Z", "2027-03-02T00:00:00Z"},
	} {
		wantNextCron(t, c[0], "UTC", c[1], c[2])
	}
}

func TestCronWhenTheClocksChange(t *testing.T) {
	for _, c := range [][4]string{
		{"30 2 * * *", "America/New_York", "2026-03-07T02:30:00-05:00", "2026-03-09T02:30:00-04:00"},
		{"30 1 * * *", "America/New_York", "2026-10-31T01:30:00-04:00", "2026-11-01T01:30:00-04:00"},
		{"30 1 * * *", "America/New_York", "2026-11-01T01:30:00-04:00", "2026-11-02T01:30:00-05:00"},
		{"30 * * * *", "America/New_York", "2026-11-01T01:30:00-04:00", "2026-11-01T01:30:00-05:00"},
		{"0 * 6 9 *", "America/Santiago", "2026-09-01T00:00:00-04:00", "2026-09-06T01:00:00-03:00"},
	} {
		wantNextCron(t, c[0], c[1], c[2], c[3])
	}
}

func TestBadCronEntriesAreExplained(t *testing.T) {
	for entry, want := range map[string]string{
		"* * * *":      "five fields",
		"61 * * * *":   `the minute "61"`,
		"-1 * * * *":   `the minute "-1"`,
		"* 5-1 * * *":  `the hour "5-1"`,
		"* * 0 * *":    `the day "0"`,
		"* * * x/2 *":  `the month "x"`,
		"*/0 * * * *":  `the step "0"`,
		"*/-1 * * * *": `the step "-1"`,
		"* * 32 * *":   "no date matches it",
		", * * * *":    "no date matches it",
	} {
		if _, err := parseCron(entry); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", entry, err, want)
		}
	}
}

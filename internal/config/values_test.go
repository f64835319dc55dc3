package config

import (
	"reflect"
	"testing"
	"time"
)

func TestSpellingsOfValues(t *testing.T) {
	for text, want := range map[string]any{
		"64 MB": Size(64 << 20), "64mb": Size(64 << 20), " 64 MiB ": Size(64 << 20), "1.5g": Size(3 << 29), "7 b": Size(7),
		"2k": Size(2048), "1TB": Size(1 << 40), "Unlimited": Size(Unlimited), "9223372036854775807": Size(Unlimited),
		"10/s": Rate(10), "30 / MIN": Rate(0.5), "1800/h": Rate(0.5), "43200/d": Rate(0.5),
		"0": time.Duration(0), "5 S": 5 * time.Second, "10min": 10 * time.Minute, "1.5d": 36 * time.Hour, "1h30m": 90 * time.Minute,
		"-1": Limit(Unlimited), "12": Limit(12), "010": 10, "Yes": true, "OFF": false,
	} {
		got := reflect.New(reflect.TypeOf(want)).Elem()
		if err := setText(got, text); err != nil || got.Interface() != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestAmbiguousValuesAreRefused(t *testing.T) {
	for text, kind := range map[string]any{
		"1,000": Size(0), "1.000": Size(0), "64 bits": Size(0), "-2": Size(0), "": Size(0),
		"10": Rate(0), "0/s": Rate(0), "NaN/s": Rate(0), "1/week": Rate(0),
		"5": time.Second, "999999d": time.Second, "1.5": Limit(0), "1e3": 0, "maybe": false, "inf": 0.0,
	} {
		if got := reflect.New(reflect.TypeOf(kind)).Elem(); setText(got, text) == nil {
			t.Errorf("%q was read as the %T %v", text, kind, got)
		}
	}
}

func TestValuesPrintAsPeopleWriteThem(t *testing.T) {
	for want, value := range map[string]interface{ String() string }{
		"64MiB": Size(64 << 20), "1025": Size(1025), "2048TiB": Size(1 << 51), "unlimited": Size(Unlimited),
		"10/s": Rate(10), "1/min": Rate(1.0 / 60), "7/d": Rate(7.0 / 86400),
	} {
		equal(t, "text", value.String(), want)
	}
}

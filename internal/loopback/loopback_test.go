package loopback

import "testing"

func TestIsAddress(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:80": true, "127.9.9.9": true, "[::1]:80": true, "[::1]": true, "[::ffff:127.0.0.1]:80": true, "LocalHost:80": true,
		"": false, ":80": false, "0.0.0.0:80": false, "[::]:80": false, "192.0.2.1:80": false, "localhost.example.com": false,
	} {
		if got := IsAddress(address); got != want {
			t.Errorf("IsAddress(%q) = %t", address, got)
		}
	}
}

// Package e2e holds the tests of a whole broker, started as a program embeds
// one and reached through its ports on loopback. They need only Go; the tests
// with Java clients are in interop.
package e2e

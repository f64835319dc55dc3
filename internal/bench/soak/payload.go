package soak

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// A payload is one message of a flow. Its body follows from its fields, so a receiver can check every byte.
type payload struct {
	flow   string
	number int
	length int   // of its filler; zero varies with the number
	dueMs  int64 // since 1970; it must not arrive earlier
}

const alphabet = "abcdefghijklmnopqrstuvwxyz"

// body usually has up to 2 KiB, on both sides of the size that the store keeps apart, and seldom 200 KiB.
func (p payload) body() string {
	length := p.number * 37 % 2048
	if p.number%2000 == 1999 {
		length = 200 << 10
	}
	length = cmp.Or(p.length, length)
	filler := strings.Repeat(alphabet, length/len(alphabet)+2)[p.number%len(alphabet):][:length]
	return fmt.Sprintf("%s %d %d %d ", p.flow, p.number, p.length, p.dueMs) + filler
}

func parsePayload(body string) (l payload, ok bool) {
	_, err := fmt.Sscanf(body, "%s %d %d %d", &l.flow, &l.number, &l.length, &l.dueMs)
	return l, err == nil && l.number >= 0 && l.length >= 0 && l.length < len(body) && l.body() == body
}

func (p payload) early() bool { return time.Now().UnixMilli() < p.dueMs }

package soak

import (
	"fmt"
	"strings"
	"time"
)

// A letter is one message of a flow. Its body follows from its fields, so a receiver can check every byte.
type letter struct {
	flow   string
	number int
	dueMs  int64 // since 1970; it must not arrive earlier
}

var filler = strings.Repeat("abcdefghijklmnopqrstuvwxyz", 10_000)

// body has up to 2 KiB, on both sides of the size that the store keeps apart, and seldom 200 KiB.
func (l letter) body() string {
	length := l.number * 37 % 2048
	if l.number%2000 == 1999 {
		length = 200 << 10
	}
	return fmt.Sprintf("%s %d %d %s", l.flow, l.number, l.dueMs, filler[l.number%26:][:length])
}

func readLetter(body string) (l letter, ok bool) {
	_, err := fmt.Sscanf(body, "%s %d %d", &l.flow, &l.number, &l.dueMs)
	return l, err == nil && l.number >= 0 && l.body() == body
}

func (l letter) early() bool { return time.Now().UnixMilli() < l.dueMs }

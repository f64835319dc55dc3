// Nats plays the transient and fanout workloads against nats-server, through its own Go client.
//
// It speaks with internal/bench as the Java client does. It reads one job a line, prints "begin" and "end"
// around the measured time, and then "report" with the outcome as JSON. At any failure it prints "error", and exits.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// A job is one run of one producer, and of consumers that each get every message.
type job struct {
	broker, subject  string
	size, consumers  int
	warmUp, duration time.Duration
}

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		j, err := parseJob(lines.Text())
		if err == nil {
			err = play(j)
		}
		if err != nil {
			fmt.Println("error", err)
			os.Exit(1)
		}
	}
}

// parseJob reads name=value pairs between spaces.
func parseJob(line string) (job, error) {
	pairs := map[string]string{}
	for pair := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(pair, "=")
		pairs[name] = value
	}
	size, err1 := strconv.Atoi(pairs["size"])
	consumers, err2 := strconv.Atoi(pairs["consumers"])
	warmUp, err3 := time.ParseDuration(pairs["warmup"] + "ms")
	duration, err4 := time.ParseDuration(pairs["duration"] + "ms")
	return job{pairs["brokers"], pairs["destination"], size, consumers, warmUp, duration}, errors.Join(err1, err2, err3, err4)
}

// Profiled is amqd with Go's profiles served at the address in BENCH_PPROF, so that a benchmark
// can profile just its measured time and the real binary needs no such door.
package main

import (
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"

	"github.com/amqd/amqd/internal/cli"
)

func main() {
	if address := os.Getenv("BENCH_PPROF"); address != "" {
		go func() { log.Fatal(http.ListenAndServe(address, nil)) }()
	}
	os.Exit(cli.Main(os.Args[1:]))
}

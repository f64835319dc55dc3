package main

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const waitTimeout = time.Minute

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"amqd": main}) }

// TestCommandLine runs the scripts in testdata. Beside testscript's own commands they have:
//
//	start NAME ARG...          run amqd in the background, with its output in NAME.log
//	await NAME REGEXP [VAR]    wait for that output; VAR takes the first group
//	signal NAME HUP|INT|TERM
//	exits NAME CODE            wait for its end
//	send ADDRESS [USER PASS]   send a persistent message to the queue q
//	receive ADDRESS            take one from there
func TestCommandLine(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values["processes"] = map[string]*exec.Cmd{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start": start, "await": await, "signal": signal, "exits": exits, "send": send, "receive": receive,
		},
	})
}

func processes(ts *testscript.TestScript) map[string]*exec.Cmd {
	return ts.Value("processes").(map[string]*exec.Cmd)
}

func start(ts *testscript.TestScript, _ bool, args []string) {
	log, err := os.Create(ts.MkAbs(args[0] + ".log"))
	ts.Check(err)
	defer log.Close()
	ctx, kill := context.WithTimeout(context.Background(), waitTimeout)
	cmd := exec.CommandContext(ctx, "amqd", args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), log, log
	cmd.Env = []string{"GORACE=" + ts.Getenv("GORACE"), "GOCOVERDIR=" + ts.Getenv("GOCOVERDIR")}
	ts.Defer(func() {
		kill()
		_ = cmd.Wait() // exits may have waited already
	})
	ts.Check(cmd.Start())
	processes(ts)[args[0]] = cmd
}

func await(ts *testscript.TestScript, _ bool, args []string) {
	wanted := regexp.MustCompile(args[1])
	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if match := wanted.FindStringSubmatch(ts.ReadFile(args[0] + ".log")); match != nil {
			if len(args) > 2 {
				ts.Setenv(args[2], match[1])
			}
			return
		}
	}
	ts.Fatalf("waited in vain; the output is:\n%s", ts.ReadFile(args[0]+".log"))
}

func signal(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]os.Signal{"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "TERM": syscall.SIGTERM}
	ts.Check(processes(ts)[args[0]].Process.Signal(signals[args[1]]))
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	cmd := processes(ts)[args[0]]
	if err := cmd.Wait(); strconv.Itoa(cmd.ProcessState.ExitCode()) != args[1] {
		ts.Fatalf("ended with %v; the output is:\n%s", err, ts.ReadFile(args[0]+".log"))
	}
}

func send(ts *testscript.TestScript, refused bool, args []string) {
	connected(ts, refused, args, func(ctx context.Context, conn *client.Conn) error {
		return conn.Send(ctx, openwire.Queue("q"), client.NewText("m"))
	})
}

func receive(ts *testscript.TestScript, refused bool, args []string) {
	connected(ts, refused, args, func(ctx context.Context, conn *client.Conn) error {
		consumer, err := conn.Consume(ctx, openwire.Queue("q"), client.ConsumerOptions{})
		if err == nil {
			_, err = consumer.Receive(ctx)
		}
		return err
	})
}

func connected(ts *testscript.TestScript, refused bool, args []string, use func(context.Context, *client.Conn) error) {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	var options client.Options
	if len(args) > 1 {
		options.User, options.Password = args[1], args[2]
	}
	conn, err := client.Dial(ctx, args[0], options)
	if err == nil {
		defer conn.Close()
		err = use(ctx, conn)
	}
	if (err != nil) != refused {
		ts.Fatalf("got the error %v", err)
	}
}

package cli

import (
	"context"
	"net/url"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"amqd": func() { os.Exit(Main(os.Args[1:])) }})
}

// TestOperatorCommands runs the scripts in testdata/operator. Beside testscript's own commands they have:
//
//	broker [FILE]            start a broker with that YAML, and point AMQD_OPENWIRE and AMQD_HTTP at it
//	stock QUEUE TEXT...      send messages, each with its place from 0 as the property n
//	capture VARIABLE REGEXP  set a variable to what the first group matches in the last standard output
//	hold QUEUE [SELECTOR]    attach the client "app", which takes one message and keeps it
//	consumed DESTINATION     wait until it has a consumer
//	reject QUEUE CAUSE       make a dead letter
//	subscribe TOPIC NAME     leave a durable subscription
//	prepare QUEUE GLOBALID   leave a prepared XA branch that sends one message
func TestOperatorCommands(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/operator",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("ESC", "\x1b")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"broker": startBroker, "stock": asClient("", stock), "hold": asClient("app", hold), "reject": asClient("", reject),
			"capture": capture, "consumed": awaitConsumer, "subscribe": asClient("reader", subscribe), "prepare": asClient("", prepare),
		},
	})
}

func startBroker(ts *testscript.TestScript, _ bool, args []string) {
	settings := amqd.Config{Memory: true}
	if len(args) > 0 {
		var err error
		settings, err = amqd.LoadConfig(ts.MkAbs(args[0]))
		ts.Check(err)
		settings.Data = ts.MkAbs(settings.Data)
	}
	settings.Listen = amqd.Listen{OpenWire: "127.0.0.1:0", HTTP: "127.0.0.1:0"}
	logger, _ := logtest.NewNullLogger()
	server, err := amqd.Start(context.Background(), settings, amqd.WithLogger(logger))
	ts.Check(err)
	ts.Defer(func() { ts.Check(server.Close()) })
	ts.Setenv("AMQD_OPENWIRE", server.Addr("openwire").String())
	ts.Setenv("AMQD_HTTP", server.Addr("http").String())
}

func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("nothing matches %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

func awaitConsumer(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	for f := (httpFlags{HTTP: ts.Getenv("AMQD_HTTP")}); ; time.Sleep(10 * time.Millisecond) {
		found, err := fetchAll[any](ctx, &f, "/consumers", url.Values{"destination": args})
		if ts.Check(err); len(found) > 0 {
			return
		}
	}
}

func asClient(id string, do func(context.Context, *client.Conn, []string) error) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		defer cancel()
		conn, err := client.Dial(ctx, ts.Getenv("AMQD_OPENWIRE"), client.Options{ClientID: id})
		ts.Check(err)
		ts.Check(do(ctx, conn, args))
		if id == "app" {
			ts.Defer(func() { _ = conn.Close() })
		} else {
			ts.Check(conn.Close())
		}
	}
}

func stock(ctx context.Context, conn *client.Conn, args []string) error {
	for n, text := range args[1:] {
		m := client.NewText(text)
		if err := m.SetProperties(map[string]any{"n": n}); err != nil {
			return err
		}
		if err := conn.Send(ctx, openwire.Queue(args[0]), m); err != nil {
			return err
		}
	}
	return nil
}

func hold(ctx context.Context, conn *client.Conn, args []string) error {
	_, err := conn.Consume(ctx, openwire.Queue(args[0]), client.ConsumerOptions{Prefetch: 1, Ack: client.ClientAck, Selector: append(args, "")[1]})
	return err
}

func reject(ctx context.Context, conn *client.Conn, args []string) error {
	consumer, err := conn.Consume(ctx, openwire.Queue(args[0]), client.ConsumerOptions{Pull: true, Ack: client.IndividualAck})
	if err != nil {
		return err
	}
	d, err := consumer.Receive(ctx)
	if err != nil {
		return err
	}
	return d.Poison(args[1])
}

func subscribe(ctx context.Context, conn *client.Conn, args []string) error {
	_, err := conn.Consume(ctx, openwire.Topic(args[0]), client.ConsumerOptions{Durable: args[1]})
	return err
}

func prepare(ctx context.Context, conn *client.Conn, args []string) error {
	tx, err := conn.BeginXA(ctx, openwire.XATransactionID{FormatID: 1, GlobalID: args[1], BranchQualifier: "b"})
	if err != nil {
		return err
	}
	if err := tx.Send(ctx, openwire.Queue(args[0]), client.NewText("from "+args[1])); err != nil {
		return err
	}
	_, err = tx.Prepare(ctx)
	return err
}

func TestControlCharactersAreShown(t *testing.T) {
	for text, want := range map[string]string{
		"plain é \"\\": "plain é \"\\", "a\x1b[2Jb": `a\x1b[2Jb`, "\r\n\t": `\r\n\t`, "\u009b\u202e": `\u009b\u202e`, "\x9b\ufffd": "\\x9b\ufffd",
	} {
		if got := printable(text); got != want {
			t.Errorf("%q is shown as %q, want %q", text, got, want)
		}
	}
}

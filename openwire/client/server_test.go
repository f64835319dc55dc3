package client_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire/client"
)

// The tests named TestBroker… run on amqd, or with BROKER=classic or classic5 on a Classic that they
// start. All but those that restart it run on the broker of any make whose host:port is in OPENWIRE_TEST_BROKER.

var classicProfile = map[string]string{"classic": "classic", "classic5": "classic5"}[os.Getenv("BROKER")]

var shared struct {
	once sync.Once
	server
	err error
}

func TestMain(m *testing.M) {
	m.Run()
	if shared.stop != nil {
		shared.stop()
	}
	if shared.dir != "" {
		os.RemoveAll(shared.dir)
	}
}

func sharedBroker(t *testing.T) string {
	if address := os.Getenv("OPENWIRE_TEST_BROKER"); address != "" {
		return address
	}
	shared.once.Do(func() {
		if shared.dir, shared.err = os.MkdirTemp("", "client-test"); shared.err == nil {
			shared.err = shared.start()
		}
	})
	check(t, shared.err)
	return shared.address
}

// A server is a broker with a store. It has a new address after each start.
type server struct {
	dir, address string
	stop         func() // which kills a Classic
}

func (s *server) start() error {
	if classicProfile != "" {
		return s.startClassic()
	}
	log, _ := logtest.NewNullLogger()
	broker, err := amqd.Start(context.Background(), amqd.Config{Data: s.dir, Listen: amqd.Listen{OpenWire: "127.0.0.1:0"}}, amqd.WithLogger(log))
	if err == nil {
		s.address, s.stop = broker.Addr("openwire").String(), func() { _ = broker.Close() }
	}
	return err
}

const classicXML = `<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
  http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" useJmx="false" dataDirectory="%s">
    <transportConnectors><transportConnector uri="tcp://%s"/></transportConnectors>
  </broker>
</beans>`

func (s *server) startClassic() error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.address = free.Addr().String()
	free.Close()
	file := filepath.Join(s.dir, "activemq.xml")
	if err := os.WriteFile(file, fmt.Appendf(nil, classicXML, s.dir, s.address), 0o600); err != nil {
		return err
	}
	java := exec.Command("../../interop/classic", file)
	java.Env = append(os.Environ(), "PROFILE="+classicProfile)
	if err := java.Start(); err != nil {
		return err
	}
	s.stop = func() {
		_ = java.Process.Kill()
		_ = java.Wait()
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	conn, err := client.Dial(ctx, "failover:(tcp://"+s.address+")?maxReconnectDelay=200", client.Options{})
	if err != nil {
		s.stop()
		return err
	}
	return conn.Close()
}

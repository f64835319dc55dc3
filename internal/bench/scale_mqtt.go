package main

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/amqd/amqd/internal/mqttclient"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
)

const (
	idleMQTTLimit = 32 << 10
	// perSourceAddress keeps within the ports that Linux gives one address by default.
	perSourceAddress = 10_000
)

// mqttConnections measures idle devices: each has a keep-alive, and one subscription to a topic that all share.
func (sc *scaleCommand) mqttConnections(ctx context.Context, c *cluster, count int) ([]cost, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	g, err := c.measureUsage(func() error {
		for i := range count {
			if err := connectDevice(ctx, c.nodes[0].mqtt, i); err != nil {
				return fmt.Errorf("connection %d of %d, for which both processes need a higher limit on open files: %w", i+1, count, err)
			}
		}
		sleep(ctx, settleTime)
		return nil
	})
	if err != nil {
		return nil, err
	}
	each := memoryCost(g, count)
	each.limit = idleMQTTLimit
	flow, err := sc.flowCost(ctx, c)
	return []cost{each, cpuCost("CPU to open one", g, count), flow}, err
}

// connectDevice opens a connection that lasts as long as ctx.
func connectDevice(ctx context.Context, address string, i int) error {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(2+i/perSourceAddress))}}
	socket, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	login := packet.Login{Version: packet.V311, CleanStart: true, KeepAlive: 3600, ClientID: "device-" + strconv.Itoa(i)}
	conn, err := mqttclient.New(ctx, socket, mqttclient.Options{Login: login})
	if err != nil {
		return err
	}
	return conn.Subscribe("devices/all")
}

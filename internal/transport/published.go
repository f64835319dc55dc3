package transport

import (
	"cmp"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/config"
)

// publishedAddress returns the HOST:PORT that others are told to dial. It names
// this host in place of 0.0.0.0, which no other can reach.
func publishedAddress(addr net.Addr, settings config.Published, log logrus.FieldLogger) string {
	tcp, ok := addr.(*net.TCPAddr)
	if !ok {
		return addr.String()
	}
	host := tcp.IP.String()
	if name, err := os.Hostname(); err == nil && tcp.IP.IsUnspecified() {
		host = name
	}
	if settings.Host != "" {
		host = settings.Host
	} else if resolved, err := resolveHost(host, settings.HostStrategy); err != nil {
		log.WithError(err).Warnf("publishing the host as %s, since its %s is unknown; set the listener's published.host", host, settings.HostStrategy)
	} else {
		host = resolved
	}
	return net.JoinHostPort(host, strconv.Itoa(cmp.Or(settings.Port, tcp.Port)))
}

func resolveHost(host, strategy string) (string, error) {
	isName := net.ParseIP(host) == nil
	if strategy == "default" || strategy == "" || strategy == "hostname" && isName {
		return host, nil
	}
	ip, err := net.ResolveIPAddr("ip", host)
	if err != nil {
		return "", err
	}
	if strategy == "ipaddress" {
		return ip.String(), nil
	}
	names, err := net.LookupAddr(ip.String())
	if err != nil {
		return "", err
	}
	return strings.TrimSuffix(names[0], "."), nil
}

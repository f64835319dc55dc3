package e2e

import (
	"github.com/amqd/amqd/openwire"
)

func restWays() (ways []way) {
	for _, route := range []string{
		"POST /api/message/secret/q?type=queue",
		"POST /api/message?destination=topic://secret.t",
		"POST /api/message?destination=queue://open.q,secret.q",
		"GET /api/message/secret.q?type=queue&readTimeout=0",
		"DELETE /api/message?destination=queue://%3E&readTimeout=0",
	} {
		ways = append(ways, way{name: route, protocol: "rest", typical: len(ways) == 0, prepare: func(v *vault) func() error {
			return func() error {
				_, err := v.request("eve", route, "m")
				return err
			}
		}})
	}
	return append(ways, way{name: "a kept subscriber", protocol: "rest", typical: true, prepare: func(v *vault) func() error {
		const poll = "GET /api/message/secret.live?clientId=kept&readTimeout="
		if _, err := v.request("eve", poll+"0", ""); err != nil {
			return failing(err)
		}
		v.ok(v.send(v.root, openwire.Topic("secret.live")))
		return func() error {
			_, err := v.request("eve", poll+"5000", "")
			return err
		}
	}})
}

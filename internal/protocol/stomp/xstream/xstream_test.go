package xstream

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/javatext"
	"github.com/amqd/amqd/openwire"
)

// The expected texts are what Classic writes for the same values.
func TestFormatAdvisory(t *testing.T) {
	const connection = "ID:c:1"
	header, queue := openwire.Header{CommandID: 3, ResponseRequired: true}, openwire.Queue("q")
	producer := openwire.ProducerID{ConnectionID: connection, SessionID: 1, Value: 1}
	for want, about := range map[string]openwire.DataStructure{
		`{"null":""}`: nil,
		`{"ConsumerInfo":{"commandId":0,"responseRequired":false,"consumerId":{"connectionId":"ID:c:1","sessionId":1,"value":1},"destination":{"@class":"ActiveMQQueue","string":"q","null":""},"prefetchSize":0,"maximumPendingMessageLimit":0,"browser":false,"dispatchAsync":false,"noLocal":false,"exclusive":false,"retroactive":false,"priority":0,"brokerPath":[{"BrokerId":[{"value":"a"},{"value":"b"}]}],"optimizedAcknowledge":false,"noRangeAcks":false,"additionalPredicate":{"@class":"NetworkBridgeFilter","networkBrokerId":{"value":"b"},"messageTTL":1,"consumerTTL":2}}}`: &openwire.ConsumerInfo{
			ConsumerID: openwire.ConsumerID(producer), Destination: queue, BrokerPath: []openwire.BrokerID{"a", "b"},
			AdditionalPredicate: &openwire.NetworkBridgeFilter{NetworkBrokerID: "b", MessageTTL: 1, ConsumerTTL: 2},
		},
		`{"ProducerInfo":{"commandId":3,"responseRequired":true,"producerId":{"connectionId":"ID:c:1","sessionId":1,"value":1},"destination":{"@class":"ActiveMQQueue","string":"q","null":""},"dispatchAsync":false,"windowSize":0,"sentCount":0}}`: &openwire.ProducerInfo{
			Header: header, ProducerID: producer, Destination: queue,
		},
		`{"ConnectionInfo":{"commandId":3,"responseRequired":true,"connectionId":{"value":"ID:c:1"},"clientId":"app","clientIp":"tcp://127.0.0.1:35508","userName":"u","password":"","brokerMasterConnector":false,"manageable":true,"clientMaster":true,"faultTolerant":false,"failoverReconnect":false}}`: &openwire.ConnectionInfo{
			Header: header, ConnectionID: connection, ClientID: "app", ClientIP: "tcp://127.0.0.1:35508", UserName: "u", Password: "secret", Manageable: true, ClientMaster: true,
		},
		`{"DestinationInfo":{"commandId":3,"responseRequired":true,"connectionId":{"value":"ID:c:1"},"destination":{"@class":"ActiveMQTempQueue","string":"ID:c:1:1","null":""},"operationType":1,"timeout":0}}`: &openwire.DestinationInfo{
			Header: header, ConnectionID: connection, Destination: openwire.Destination{Kind: openwire.KindTempQueue, Name: "ID:c:1:1"}, OperationType: openwire.DestinationRemove,
		},
		`{"RemoveInfo":{"commandId":3,"responseRequired":true,"objectId":{"@class":"ConnectionId","value":"ID:c:1"},"lastDeliveredSequenceId":-2}}`: &openwire.RemoveInfo{
			Header: header, ObjectID: openwire.ConnectionID(connection), LastDeliveredSequenceID: -2,
		},
		`{"BrokerInfo":{"commandId":0,"responseRequired":false,"brokerId":{"value":"ID:b"},"brokerURL":"tcp://e:1","slaveBroker":false,"masterBroker":false,"faultTolerantConfiguration":false,"networkConnection":true,"duplexConnection":false,"brokerName":"east","connectionId":0}}`: &openwire.BrokerInfo{
			BrokerID: "ID:b", BrokerURL: "tcp://e:1", NetworkConnection: true, BrokerName: "east",
		},
		`{"ActiveMQTextMessage":{"commandId":3,"responseRequired":true,"messageId":{"producerId":{"connectionId":"ID:c:1","sessionId":1,"value":1},"producerSequenceId":2,"brokerSequenceId":9},"producerId":{"connectionId":"ID:c:1","sessionId":1,"value":1},"destination":{"@class":"ActiveMQQueue","string":"q","null":""},"deliveryTime":0,"expiration":0,"timestamp":5,"arrival":0,"brokerInTime":0,"brokerOutTime":0,"persistent":true,"priority":4,"groupSequence":0,"compressed":false,"content":{"data":["AAAABGJvZHk="],"offset":0,"length":8},"redeliveryCounter":0,"size":1032,"readOnlyProperties":true,"readOnlyBody":false,"droppable":false,"jmsXGroupFirstForConsumer":false}}`: &openwire.Message{
			Header: header, Kind: openwire.TextMessage, MessageID: openwire.MessageID{ProducerID: producer, ProducerSequenceID: 2, BrokerSequenceID: 9},
			ProducerID: producer, Destination: queue, Timestamp: 5, Persistent: true, Priority: 4, Content: []byte("\x00\x00\x00\x04body"),
		},
	} {
		if got := FormatAdvisory(about, JSON); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestFormatAdvisoryAsXML(t *testing.T) {
	const want = `<DestinationInfo>
  <commandId>0</commandId>
  <responseRequired>false</responseRequired>
  <destination class="ActiveMQTopic">
    <string>a&lt;b</string>
    <null/>
  </destination>
  <operationType>0</operationType>
  <timeout>0</timeout>
</DestinationInfo>`
	if got := FormatAdvisory(&openwire.DestinationInfo{Destination: openwire.Topic("a<b")}, XML); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

var everyType = map[string]any{
	"a": "\"<é😀\r\n", "b": int8(-3), "c": openwire.Char('x'), "d": 1e21, "e": []byte{1, 2, 3}, "f": float32(0.1), "g": math.Inf(-1),
	"h": int16(2), "i": int32(1), "j": int64(1<<60 + 1), "k": []any{int32(1), int32(2), "a"}, "l": map[string]any{"k": true}, "m": nil, "n": "",
}

func TestFormatMap(t *testing.T) {
	const want = `{"map":{"entry":[{"string":["a","\"<é😀\r\n"]},{"string":"b","byte":-3},{"string":"c","char":"x"},{"string":"d","double":1.0E21},` +
		`{"string":"e","byte-array":"AQID"},{"string":"f","float":0.1},{"string":"g","double":"-Infinity"},{"string":"h","short":2},{"string":"i","int":1},` +
		`{"string":"j","long":1152921504606846977},{"string":"k","list":{"int":[1,2],"string":"a"}},{"string":"l","map":{"entry":{"string":"k","boolean":true}}},` +
		`{"string":"m","null":""},{"string":["n",""]}]}}`
	if got := FormatMap(everyType, JSON); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got := FormatMap(nil, JSON) + FormatMap(nil, XML); got != `{"map":""}<map/>` {
		t.Errorf("empty maps are %s", got)
	}
}

func TestParseMap(t *testing.T) {
	for _, n := range []Notation{JSON, XML} {
		if got, err := ParseMap([]byte("\uFEFF"+FormatMap(everyType, n)+"\r\n"), n); !reflect.DeepEqual(got, everyType) {
			t.Errorf("notation %d gives back %v, %v", n, got, err)
		}
	}
	got, err := ParseMap([]byte(`{"map":[{"entry":[{"string":["a",12]},{"int":"1","string":7}]}]}`), JSON)
	if want := (map[string]any{"a": "12", "7": int32(1)}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestBadMapsAreNamed(t *testing.T) {
	for document, want := range map[string]string{
		``:                                "ends too early",
		`{"map":""} 1`:                    "one map and nothing else",
		`{"string":"a"}`:                  "not a map",
		`{"java.io.File":1}`:              "no type that a map message can hold",
		`{"map":{"a":1}}`:                 "only entries",
		`{"map":{"entry":{"int":[1,2]}}}`: "key must be a string",
		`{"map":{"entry":{"string":"a","byte":300}}}`: `entry "a": "300" is no byte`,
		strings.Repeat("[", 100):                      "nested more than 64 deep",
		"[" + strings.Repeat("1,", maxElements):       "more than 250000 elements",
		`<map><entry>`:                                "unexpected EOF",
		strings.Repeat("<map>", 100):                  "nested more than 64 deep",
	} {
		n := JSON
		if strings.HasPrefix(document, "<") {
			n = XML
		}
		if _, err := ParseMap([]byte(document), n); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q gives %v, want %q", document, err, want)
		}
	}
}

func TestText(t *testing.T) {
	for want, value := range map[string]any{
		"1.0": float32(1), "0.001": 0.001, "9.9E-4": 0.00099, "9999999.0": 9999999.0, "1.0E7": 1e7, "-0.0": math.Copysign(0, -1), "NaN": math.NaN(),
		"null": nil, "[1, a]": []any{int32(1), "a"}, "{j=x, k=true}": map[string]any{"k": true, "j": openwire.Char('x')},
	} {
		if got := javatext.Value(value); got != want {
			t.Errorf("%#v prints as %s, want %s", value, got, want)
		}
	}
}

func FuzzParseMap(f *testing.F) {
	f.Add(FormatMap(everyType, JSON), uint8(JSON))
	f.Add(FormatMap(everyType, XML), uint8(XML))
	f.Fuzz(func(t *testing.T, document string, notation uint8) {
		entries, err := ParseMap([]byte(document), Notation(notation%2))
		if text := FormatMap(entries, JSON); err == nil && !json.Valid([]byte(text)) {
			t.Fatalf("%q is written as %q", document, text)
		}
	})
}

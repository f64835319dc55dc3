package config

import (
	"strings"
	"testing"
)

func TestIndexedPropertiesReachThePolicy(t *testing.T) {
	c := loadText(t, "destinations: [{queue: orders, index: {properties: [orderId, JMSCorrelationID, größe, orderId]}}]")
	equal(t, "properties", strings.Join(Policies(c).Rules[0].Policy.IndexedProperties, " "), "JMSCorrelationID größe orderId")
}

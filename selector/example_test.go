package selector_test

import (
	"fmt"
	"log"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

func ExampleParse() {
	s, err := selector.Parse("region IN ('EU', 'US') AND weight > 2")
	if err != nil {
		log.Fatal(err)
	}
	var m openwire.Message
	if err := m.SetProperties(map[string]any{"region": "EU", "weight": 2.5}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Match(&m))

	_, err = selector.Parse("weight != 2")
	fmt.Println(err)
	// Output:
	// true <nil>
	// invalid selector at line 1, column 8: unexpected character '!'; write <> or NOT
}

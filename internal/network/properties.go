package network

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/amqd/amqd/internal/textfile"
	"github.com/amqd/amqd/openwire"
)

// fields maps the keys of a BrokerInfo's networkProperties to the settings that they carry.
func (s *settings) fields() map[string]any {
	return map[string]any{
		"name":                                &s.name,
		"clientIdToken":                       &s.token,
		"duplex":                              &s.duplex,
		"userName":                            &s.user,
		"password":                            &s.password,
		"messageTTL":                          &s.messageTTL,
		"consumerTTL":                         &s.consumerTTL,
		"dynamicallyIncludedDestinations":     &s.included,
		"excludedDestinations":                &s.excluded,
		"staticallyIncludedDestinations":      &s.static,
		"destinationFilter":                   &s.filter,
		"staticBridge":                        &s.staticOnly,
		"dynamicOnly":                         &s.dynamicOnly,
		"syncDurableSubs":                     &s.syncDurable,
		"bridgeTempDestinations":              &s.temporaries,
		"useVirtualDestSubs":                  &s.virtualConsumers,
		"conduitSubscriptions":                &s.conduit,
		"conduitNetworkQueueSubscriptions":    &s.conduitRelayed,
		"decreaseNetworkConsumerPriority":     &s.decreasePriority,
		"consumerPriorityBase":                &s.priorityBase,
		"suppressDuplicateTopicSubscriptions": &s.suppressTopics,
		"suppressDuplicateQueueSubscriptions": &s.suppressQueues,
		"prefetchSize":                        &s.prefetch,
		"advisoryPrefetchSize":                &s.advisoryPrefetch,
		"advisoryAckPercentage":               &s.advisoryAckPercentage,
		"alwaysSyncSend":                      &s.alwaysSync,
		"useCompression":                      &s.compress,
		"advisoryForFailedForward":            &s.announceFailures,
		"dispatchAsync":                       &s.dispatchAsync,
		"checkDuplicateMessagesOnDuplex":      &s.checkDuplicates,
	}
}

// properties writes the settings, with the given login in place of their own, as java.util.Properties.
func (s settings) properties(user, password string) string {
	s.user, s.password = user, password
	var out strings.Builder
	fields := s.fields()
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		var text string
		switch field := fields[key].(type) {
		case *string:
			text = *field
		case *bool:
			text = strconv.FormatBool(*field)
		case *int:
			text = strconv.Itoa(*field)
		case *patterns:
			text = s.list(*field)
		}
		if text != "" {
			fmt.Fprintf(&out, "%s=%s\n", key, escape(text))
		}
	}
	return out.String()
}

func (s *settings) list(destinations patterns) string {
	if len(destinations) == 0 {
		return ""
	}
	names := make([]string, len(destinations))
	for i, d := range destinations {
		names[i] = d.String()
		if slices.Contains(s.forcedDurable, d) {
			names[i] += "?" + forceDurableOption
		}
	}
	return "[" + strings.Join(names, ", ") + "]"
}

// escape leaves only ASCII, since Java reads the text in its platform's encoding.
func escape(text string) string {
	var out strings.Builder
	for i, unit := range utf16.Encode([]rune(text)) {
		switch {
		case unit < ' ' || unit > '~':
			fmt.Fprintf(&out, `\u%04x`, unit)
		case unit == '\\' || unit == ' ' && i == 0:
			out.WriteString(`\` + string(rune(unit)))
		default:
			out.WriteByte(byte(unit))
		}
	}
	return out.String()
}

// parseSettings reads a peer's networkProperties. Its errors quote none of them, as one is a password.
func parseSettings(text string) (*settings, error) {
	given, err := textfile.ParseProperties([]byte(text))
	if err != nil {
		return nil, errors.New("its networkProperties are not in the format of java.util.Properties")
	}
	s := defaultSettings()
	for key, field := range s.fields() {
		value, ok := given.Get(key)
		if !ok {
			continue
		}
		if err := s.set(field, value); err != nil {
			return nil, fmt.Errorf("its networkProperties have a bad value for %s", key)
		}
	}
	if s.prefetch < 1 || s.advisoryPrefetch < 0 {
		return nil, errors.New("its networkProperties ask for a prefetch below 1")
	}
	return s, nil
}

func (s *settings) set(field any, value string) (err error) {
	switch field := field.(type) {
	case *string:
		*field = value
	case *bool:
		*field, err = strconv.ParseBool(strings.TrimSpace(value))
	case *int:
		var n int64
		n, err = strconv.ParseInt(strings.TrimSpace(value), 10, 32)
		*field = int(n)
	case *patterns:
		names := strings.FieldsFunc(strings.Trim(value, "[] "), func(r rune) bool { return r == ',' })
		s.forcedDurable = append(s.forcedDurable, forcedDurable(names)...)
		for _, name := range names {
			d, err := openwire.ParseDestination(name, openwire.KindQueue)
			if err != nil {
				return err
			}
			*field = append(*field, d)
		}
	}
	return err
}

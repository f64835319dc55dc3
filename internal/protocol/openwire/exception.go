package openwire

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/openwire"
)

// maxExceptionText keeps an error that quotes its input within a string field.
const maxExceptionText = 4096

// jmsClasses names the subclass of JMSException for each kind of error that has one.
var jmsClasses = [...]struct {
	kind  error
	class string
}{
	{broker.ErrInvalidClientID, "InvalidClientIDException"},
	{broker.ErrInvalidDestination, "InvalidDestinationException"},
	{broker.ErrInvalidSelector, "InvalidSelectorException"},
	{broker.ErrInvalidMessage, "MessageFormatException"},
	{broker.ErrNoSpace, "ResourceAllocationException"},
	{broker.ErrLimit, "ResourceAllocationException"},
	{broker.ErrRolledBack, "TransactionRolledBackException"},
	{broker.ErrTooManyDestinations, "IllegalStateException"},
	{errNotLoggedIn, "IllegalStateException"},
}

// exception returns what a Java client is to throw. It loads the class by name.
func exception(err error, jakarta bool) *openwire.Throwable {
	text := err.Error()
	if len(text) > maxExceptionText {
		text = strings.ToValidUTF8(text[:maxExceptionText], "") + "..."
	}
	if xa, ok := errors.AsType[*broker.XAError](err); ok {
		return &openwire.Throwable{Class: "javax.transaction.xa.XAException", Message: fmt.Sprintf("%s. xaErrorCode:%d", text, xa.Code)}
	}
	if missing, ok := errors.AsType[*broker.MissingTemporaryError](err); ok {
		// A bridge takes the text for the name, to tell whether the loss matters.
		return &openwire.Throwable{Class: "org.apache.activemq.DestinationDoesNotExistException", Message: missing.Destination.String()}
	}
	if errors.Is(err, broker.ErrDenied) || errors.Is(err, auth.ErrLogin) {
		return &openwire.Throwable{Class: "java.lang.SecurityException", Message: text}
	}
	jms := "javax.jms."
	if jakarta {
		jms = "jakarta.jms."
	}
	for _, c := range jmsClasses {
		if errors.Is(err, c.kind) {
			return &openwire.Throwable{Class: jms + c.class, Message: text}
		}
	}
	return &openwire.Throwable{Class: jms + "JMSException", Message: text}
}

// usesJakarta reports whether a client is ActiveMQ 6 or later.
func usesJakarta(p openwire.Provider) bool {
	major, _, _ := strings.Cut(p.Version, ".")
	n, err := strconv.Atoi(major)
	return err == nil && n >= 6
}

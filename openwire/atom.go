package openwire

import "errors"

// An atom is a destination, or any id but a MessageID, in one flat and comparable
// form. These are what the marshal cache holds, and this way it needs no boxes.
type atom struct {
	kind      wireType // typeNull for null, whose other fields are zero
	format    int32    // of an XA id
	session   int64
	number    int64
	name      string // a connection, broker, destination or global transaction
	qualifier string // of an XA id
}

var errNotValue = errors.New("only an id or a destination fits here, and by value")

// A placement says whether a field goes through the marshal cache.
type placement bool

const (
	cached placement = true
	nested placement = false
)

func (a *atom) fields(c *codec) {
	switch a.kind {
	case typeConnectionID, typeBrokerID:
		c.name(&a.name)
	case typeSessionID:
		c.name(&a.name)
		c.long(&a.number)
	case typeConsumerID:
		c.name(&a.name)
		c.long(&a.session)
		c.long(&a.number)
	case typeProducerID:
		c.name(&a.name)
		c.long(&a.number)
		c.long(&a.session)
	case typeLocalTransactionID:
		c.long(&a.number)
		c.connectionID((*ConnectionID)(&a.name), cached)
	case typeXATransactionID:
		c.int32(&a.format)
		c.rawString(&a.name)
		c.rawString(&a.qualifier)
	default:
		c.name(&a.name)
		if !c.encoding {
			a.name = normalizeName(a.name)
		} else if c.relayed {
			if err := a.destination().Validate(); err != nil {
				c.fail(err)
			}
		}
	}
}

// equal is ==, in a form that the compiler inlines.
func (a *atom) equal(b *atom) bool {
	return a.kind == b.kind && a.number == b.number && a.session == b.session && a.name == b.name &&
		(a.kind != typeXATransactionID || a.format == b.format && a.qualifier == b.qualifier)
}

func (a *atom) destination() Destination {
	return Destination{KindQueue + DestinationKind(a.kind-typeQueue), a.name}
}

// value returns the atom as its own type.
func (a *atom) value() DataStructure {
	connection := ConnectionID(a.name)
	switch a.kind {
	case typeNull:
		return nil
	case typeConnectionID:
		return connection
	case typeBrokerID:
		return BrokerID(a.name)
	case typeSessionID:
		return SessionID{connection, a.number}
	case typeConsumerID:
		return ConsumerID{connection, a.session, a.number}
	case typeProducerID:
		return ProducerID{connection, a.session, a.number}
	case typeLocalTransactionID:
		return LocalTransactionID{connection, a.number}
	case typeXATransactionID:
		return XATransactionID{a.format, a.name, a.qualifier}
	}
	return a.destination()
}

// atomOf is the inverse of atom.value.
func (c *codec) atomOf(value DataStructure) atom {
	switch v := value.(type) {
	case nil:
	case ConnectionID:
		return atom{kind: typeConnectionID, name: string(v)}
	case BrokerID:
		return atom{kind: typeBrokerID, name: string(v)}
	case SessionID:
		return atom{kind: typeSessionID, name: string(v.ConnectionID), number: v.Value}
	case ConsumerID:
		return atom{kind: typeConsumerID, name: string(v.ConnectionID), session: v.SessionID, number: v.Value}
	case ProducerID:
		return atom{kind: typeProducerID, name: string(v.ConnectionID), session: v.SessionID, number: v.Value}
	case LocalTransactionID:
		return atom{kind: typeLocalTransactionID, name: string(v.ConnectionID), number: v.Value}
	case XATransactionID:
		return atom{kind: typeXATransactionID, format: v.FormatID, name: v.GlobalID, qualifier: v.BranchQualifier}
	case Destination:
		return atom{kind: v.wireType(), name: v.Name}
	default:
		c.fail(errNotValue)
	}
	return atom{}
}

// atom moves a field that holds null or an atom of a type from first to last.
func (c *codec) atom(a *atom, first, last wireType, place placement) {
	switch {
	case place == nested || !c.Cache:
		c.nestedAtom(a, first, last)
	case c.encoding:
		slot, known := c.sent.find(a, c.slots())
		c.flag(!known)
		c.out = append(c.out, byte(slot>>8), byte(slot))
		if !known {
			c.nestedAtom(a, first, last)
			c.sent.store(slot, a) // only now, as the reader does: an inner id may have had the same slot
		}
	default:
		isNew := c.flag(false)
		slot := int(int16(c.u16()))
		if isNew {
			c.nestedAtom(a, first, last)
			c.received.store(slot, a, c)
		} else if c.received.load(slot, a, c); !a.kind.nullOrIn(first, last) {
			c.failType(a.kind)
		}
	}
}

func (c *codec) nestedAtom(a *atom, first, last wireType) {
	switch t := c.open(a.kind); {
	case t == typeNull:
	case t.isAtom() && t.nullOrIn(first, last):
		a.kind = t
		a.fields(c)
	default:
		c.failType(t)
	}
}

// id moves an id of type t, given as its fields. It is null if they are all zero.
func (c *codec) id(t wireType, name *string, session, number *int64, place placement) {
	a := atom{name: *name, session: *session, number: *number}
	if *name != "" || *session != 0 || *number != 0 {
		a.kind = t
	}
	c.atom(&a, t, t, place)
	if !c.encoding {
		*name, *session, *number = a.name, a.session, a.number
	}
}

func (c *codec) connectionID(id *ConnectionID, place placement) {
	c.id(typeConnectionID, (*string)(id), new(int64), new(int64), place)
}

func (c *codec) brokerID(id *BrokerID, place placement) {
	c.id(typeBrokerID, (*string)(id), new(int64), new(int64), place)
}

func (c *codec) sessionID(id *SessionID, place placement) {
	c.id(typeSessionID, (*string)(&id.ConnectionID), new(int64), &id.Value, place)
}

func (c *codec) consumerID(id *ConsumerID, place placement) {
	c.id(typeConsumerID, (*string)(&id.ConnectionID), &id.SessionID, &id.Value, place)
}

func (c *codec) producerID(id *ProducerID, place placement) {
	c.id(typeProducerID, (*string)(&id.ConnectionID), &id.SessionID, &id.Value, place)
}

func (c *codec) brokerIDs(ids *[]BrokerID) {
	array(c, ids, func(c *codec, id *BrokerID) { c.brokerID(id, nested) })
}

func (c *codec) consumerIDs(ids *[]ConsumerID) {
	array(c, ids, func(c *codec, id *ConsumerID) { c.consumerID(id, nested) })
}

func (c *codec) destination(d *Destination, place placement) {
	var a atom
	if !d.IsZero() {
		a.kind, a.name = d.wireType(), d.Name
	}
	c.atom(&a, typeQueue, typeTempTopic, place)
	if !c.encoding && a.kind != typeNull {
		*d = a.destination()
	}
}

func (c *codec) transactionID(id *TransactionID, place placement) {
	var a atom
	if *id != nil {
		a = c.atomOf(*id)
	}
	c.atom(&a, typeLocalTransactionID, typeXATransactionID, place)
	if !c.encoding && a.kind != typeNull && c.err == nil {
		*id = c.transactions.get(&a, c)
	}
}

// objectID moves the one cached field that Java declares as any type. It never holds
// more than an id, and admitting only atoms keeps cached values flat and immutable.
func (c *codec) objectID(id *DataStructure) {
	a := c.atomOf(*id)
	c.atom(&a, typeQueue, typeBrokerID, cached)
	if !c.encoding {
		*id = a.value()
	}
}

package openwire

import (
	"errors"
	"strings"
)

// A structure is a DataStructure that is held by pointer.
type structure interface {
	DataStructure
	fields(*codec)
}

func typeOf(v DataStructure) wireType {
	if v == nil {
		return typeNull
	}
	return v.wireType()
}

// open moves the start of a nested object, and returns its type.
func (c *codec) open(t wireType) wireType {
	if !c.flag(t != typeNull) {
		return typeNull
	}
	c.byte((*uint8)(&t))
	if t == typeNull {
		c.failType(t)
	}
	if c.err != nil {
		return typeNull
	}
	return t
}

func (c *codec) failType(t wireType) {
	c.failf("type %d is not allowed in this field", t)
}

// object moves a nested object of any type.
func (c *codec) object(v *DataStructure) {
	t := c.open(typeOf(*v))
	if t == typeNull {
		return
	}
	if c.Tight && t.marshalAware() && c.flag(false) {
		// Release 4 may embed a whole frame, with a size, type and flags of its own.
		flags, flagPos := c.flags, c.flagPos
		c.take(4 + 1)
		c.readFlags()
		c.contents(t, v)
		c.flags, c.flagPos = flags, flagPos
		return
	}
	c.contents(t, v)
}

// contents moves the fields of an object of type t.
func (c *codec) contents(t wireType, v *DataStructure) {
	switch {
	case c.Version < t.since():
		c.failf("type %d needs OpenWire version %d, not %d", t, t.since(), c.Version)
	case c.depth == maxDepth:
		c.fail(errDepth)
	case t == typeMessageID:
		id, ok := (*v).(MessageID)
		if c.encoding && !ok {
			c.fail(errNotValue)
		}
		id.fields(c)
		if !c.encoding {
			*v = id
		}
	case t.isAtom():
		a := c.atomOf(*v)
		a.kind = t
		a.fields(c)
		if !c.encoding {
			*v = a.value()
		}
	default:
		c.structure(t, v)
	}
}

func (c *codec) structure(t wireType, v *DataStructure) {
	if *v == nil {
		*v = newStructure(t)
	}
	s, ok := (*v).(structure)
	if !ok || t == typeInvalid {
		c.failf("type %d is unknown", t)
		return
	}
	c.depth++
	s.fields(c)
	c.depth--
}

// pointer moves a nested object that must be a P.
func pointer[P interface {
	*T
	structure
}, T any](c *codec, p *P) {
	var v DataStructure
	if *p != nil {
		v = *p
	}
	c.object(&v)
	if !c.encoding && v != nil {
		var ok bool
		*p, ok = v.(P)
		if !ok {
			c.failType(v.wireType())
		}
	}
}

func (c *codec) messageID(id *MessageID) {
	t := typeMessageID
	if *id == (MessageID{}) {
		t = typeNull
	}
	t = c.open(t)
	switch t {
	case typeNull:
	case typeMessageID:
		id.fields(c)
	default:
		c.failType(t)
	}
}

var errRelayedThrowable = errors.New("it holds an exception, which is not passed from one client to another")

func (c *codec) throwable(p **Throwable) {
	for causes := 0; c.err == nil && c.flag(*p != nil); causes++ {
		switch {
		case c.relayed:
			c.fail(errRelayedThrowable)
		case causes > maxCauses:
			c.fail(errCauses)
		case !c.encoding:
			*p = new(Throwable)
		}
		if c.err != nil {
			return
		}
		t := *p
		c.nonNullString(&t.Class)
		c.errorText(&t.Message)
		if !c.StackTrace {
			return
		}
		elements(c, &t.Stack, (*codec).stackFrame)
		p = &t.Cause
	}
}

// errorText cuts a message that is too long, so that an error can always be reported.
// It is never null, on which some of Java's encoders crash.
func (c *codec) errorText(text *string) {
	if c.encoding && !fitsMUTF8(*text, maxString) {
		short := strings.ToValidUTF8((*text)[:1024], "") + "..."
		text = &short
	}
	c.nonNullString(text)
}

func (c *codec) stackFrame(f *StackFrame) {
	c.nonNullString(&f.Class)
	c.nonNullString(&f.Method)
	c.string(&f.File)
	c.int32(&f.Line)
}

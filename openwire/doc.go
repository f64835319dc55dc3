// Package openwire reads and writes OpenWire, the protocol of ActiveMQ Classic:
// versions 1 to 12, tight and loose, with or without the marshal cache.
//
// A connection starts with one [WireFormatInfo] each way, from which [Negotiate]
// gives the [Format] of all later frames. A [Reader] then takes commands from a
// stream and an [Encoder] writes them. What the commands mean is the caller's
// concern; package client holds one side of that conversation.
//
// Ids and destinations are comparable values, and their zero value is Java's
// null. So is a nil slice and an empty string; the few fields where an
// application can tell null from empty are a [NullString]. Strings are UTF-8,
// except that half a surrogate pair, which Java allows, keeps its three bytes
// (WTF-8).
//
// Input is never trusted: lengths are checked before anything is allocated, and
// nesting, cached bytes and inflated bodies are bounded.
package openwire

package openwire

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// The protocol versions that this package speaks.
const (
	minVersion = 1
	maxVersion = 12
)

const (
	maxCacheSize = 16383 // also what a CacheSize of 0 means
	minCacheSize = 100   // with fewer slots Java's encoder loops for ever
)

// A Format is what one side asks for in the handshake, or what both have agreed.
type Format struct {
	Version            int
	Tight              bool // flags as bits, and short longs
	Cache              bool // ids and destinations are sent once, then by slot number
	StackTrace         bool // a Throwable carries its stack and cause
	SizePrefixDisabled bool // frames have no length; never offered, and a Reader needs one
	TCPNoDelay         bool
	CacheSize          int           // slots in each direction; 0 means 16383
	MaxFrameSize       int64         // bytes, in both directions; 0 for no limit
	MaxInactivity      time.Duration // of silence before a peer counts as dead; 0 for ever
	InitialDelay       time.Duration // before MaxInactivity applies
}

// DefaultFormat returns what a current Java client asks for.
func DefaultFormat() Format {
	return Format{
		Version:       maxVersion,
		Tight:         true,
		Cache:         true,
		StackTrace:    true,
		TCPNoDelay:    true,
		CacheSize:     1024,
		MaxInactivity: 30 * time.Second,
		InitialDelay:  10 * time.Second,
	}
}

// slots returns the size of the marshal cache.
func (f *Format) slots() int {
	if f.CacheSize <= 0 {
		return maxCacheSize
	}
	return min(f.CacheSize, math.MaxInt16+1)
}

// Negotiate returns the format that both sides use after the handshake.
//
// There is no confirmation, so ours must be what the peer is told. A server can instead
// read first and announce the result, which is the only way to serve two kinds of peer:
// clients 4.0 and 4.0.1, which pick the higher version, and those that ask for a cache
// so small that they would hang on it, for which the result has none.
func Negotiate(ours, theirs Format) (Format, error) {
	f := Format{
		Version:       min(ours.Version, theirs.Version, maxVersion),
		Tight:         ours.Tight && theirs.Tight,
		Cache:         ours.Cache && theirs.Cache,
		StackTrace:    ours.StackTrace && theirs.StackTrace,
		TCPNoDelay:    ours.TCPNoDelay && theirs.TCPNoDelay,
		CacheSize:     max(0, min(ours.CacheSize, theirs.CacheSize)),
		MaxFrameSize:  max(0, ours.MaxFrameSize, theirs.MaxFrameSize),
		MaxInactivity: max(0, min(ours.MaxInactivity, theirs.MaxInactivity)),
		InitialDelay:  max(0, min(ours.InitialDelay, theirs.InitialDelay)),
	}
	if f.Version < minVersion {
		return Format{}, fmt.Errorf("OpenWire version %d is not supported; use %d to %d", f.Version, minVersion, maxVersion)
	}
	if ours.MaxFrameSize > 0 && theirs.MaxFrameSize > 0 {
		f.MaxFrameSize = min(ours.MaxFrameSize, theirs.MaxFrameSize)
	}
	if min(ours.slots(), theirs.slots()) < minCacheSize {
		f.Cache = false
	}
	return f, nil
}

// WireFormatInfo is the first frame in each direction.
type WireFormatInfo struct {
	Magic                [8]byte
	Version              int32
	MarshalledProperties []byte
}

var magic = [8]byte{'A', 'c', 't', 'i', 'v', 'e', 'M', 'Q'}

// Provider is the software at one end of a connection. Java names it from 5.14 on.
type Provider struct {
	Name    string // such as "ActiveMQ"
	Version string // such as "6.1.7"
}

// The keys of a WireFormatInfo's properties.
const (
	keyTight           = "TightEncodingEnabled"
	keyCache           = "CacheEnabled"
	keyStackTrace      = "StackTraceEnabled"
	keyNoSizePrefix    = "SizePrefixDisabled"
	keyTCPNoDelay      = "TcpNoDelayEnabled"
	keyCacheSize       = "CacheSize"
	keyMaxFrameSize    = "MaxFrameSize"
	keyMaxInactivity   = "MaxInactivityDuration"
	keyInitialDelay    = "MaxInactivityDurationInitalDelay"
	keyProviderName    = "ProviderName"
	keyProviderVersion = "ProviderVersion"
	keyPlatform        = "PlatformDetails"
)

// NewWireFormatInfo returns the handshake that asks for f.
func NewWireFormatInfo(f Format, p Provider) *WireFormatInfo {
	properties, _ := appendMap(nil, map[string]any{ // cannot fail on these types
		keyTight:           f.Tight,
		keyCache:           f.Cache && f.slots() >= minCacheSize,
		keyStackTrace:      f.StackTrace,
		keyNoSizePrefix:    false,
		keyTCPNoDelay:      f.TCPNoDelay,
		keyCacheSize:       int32(min(max(0, f.CacheSize), math.MaxInt32)),
		keyMaxFrameSize:    cmp.Or(max(0, f.MaxFrameSize), math.MaxInt64),
		keyMaxInactivity:   f.MaxInactivity.Milliseconds(),
		keyInitialDelay:    f.InitialDelay.Milliseconds(),
		keyProviderName:    p.Name,
		keyProviderVersion: p.Version,
		keyPlatform:        "Go",
	}, 1)
	return &WireFormatInfo{Magic: magic, Version: int32(f.Version), MarshalledProperties: properties}
}

// Format returns what the sender asks for. An option that it left out is off.
func (w *WireFormatInfo) Format() (Format, error) {
	m, err := decodeMap(w.MarshalledProperties)
	f := Format{
		Version:            int(w.Version),
		Tight:              option[bool](m, keyTight, &err),
		Cache:              option[bool](m, keyCache, &err),
		StackTrace:         option[bool](m, keyStackTrace, &err),
		SizePrefixDisabled: option[bool](m, keyNoSizePrefix, &err),
		TCPNoDelay:         option[bool](m, keyTCPNoDelay, &err),
		CacheSize:          int(option[int32](m, keyCacheSize, &err)),
		MaxFrameSize:       option[int64](m, keyMaxFrameSize, &err),
		MaxInactivity:      milliseconds(option[int64](m, keyMaxInactivity, &err)),
		InitialDelay:       milliseconds(option[int64](m, keyInitialDelay, &err)),
	}
	if err != nil {
		return Format{}, fmt.Errorf("OpenWire handshake: %w", err)
	}
	if f.MaxFrameSize == math.MaxInt64 {
		f.MaxFrameSize = 0
	}
	return f, nil
}

// Provider returns the sender's software, as far as it says.
func (w *WireFormatInfo) Provider() Provider {
	m, err := decodeMap(w.MarshalledProperties)
	return Provider{option[string](m, keyProviderName, &err), option[string](m, keyProviderVersion, &err)}
}

// option returns the value of key, or zero if there is none. One of the wrong type sets *err.
func option[T any](properties map[string]any, key string, err *error) T {
	value, ok := properties[key].(T)
	if !ok && properties[key] != nil {
		*err = fmt.Errorf("option %s has type %T, not %T", key, properties[key], value)
	}
	return value
}

// milliseconds saturates, far enough from overflow that callers may add the results.
func milliseconds(n int64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(max(0, n), century.Milliseconds())) * time.Millisecond
}

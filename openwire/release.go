package openwire

// AckReleased returns the last message to its queue, to be delivered again. It is amqd's own, and
// other brokers may take it for a consumption, so it is only for one whose handshake offers it.
const AckReleased AckType = 64

const keyRelease = "AckReleasedEnabled"

// OfferRelease adds to a broker's handshake that it takes [AckReleased].
func OfferRelease(w *WireFormatInfo) {
	properties, _ := decodeMap(w.MarshalledProperties) // NewWireFormatInfo wrote them
	properties[keyRelease] = true
	w.MarshalledProperties, _ = appendMap(nil, properties, 1)
}

// OffersRelease reports whether the broker that sent w takes [AckReleased].
func OffersRelease(w *WireFormatInfo) bool {
	properties, err := decodeMap(w.MarshalledProperties)
	return option[bool](properties, keyRelease, &err)
}

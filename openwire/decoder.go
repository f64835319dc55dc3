package openwire

// A Decoder decodes frames that come from a file and not from a connection, whether or not they are commands.
// It is not safe for concurrent use.
type Decoder struct{ d decoder }

// NewDecoder returns a Decoder with an empty marshal cache.
func NewDecoder(f Format) *Decoder { return &Decoder{*newDecoder(f)} }

// Decode decodes one frame, given without its size prefix. The result shares no memory with it.
func (d *Decoder) Decode(frame []byte) (DataStructure, error) { return d.d.Decode(frame) }

// DecodeModifiedUTF8 converts the bytes of a string that Java's DataOutput.writeUTF wrote.
func DecodeModifiedUTF8(b []byte) (string, error) { return decodeMUTF8(b) }

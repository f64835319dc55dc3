package kahadb

// At a checkpoint, Classic records which journal files have acks, prepares and commits for messages in which others.
// It deletes none of these, so this is how to tell a file that is missing from one that was no longer needed.
// The record is a Map<Integer, Set<Integer>> in Java's serialization, of which only these parts occur.
const (
	javaNull      = 0x70
	javaReference = 0x71
	javaClass     = 0x72
	javaObject    = 0x73
	javaBlock     = 0x77
	javaEnd       = 0x78

	javaFirstHandle = 0x7e0000
)

// A fileMapReader collects the map's numbers, keys and values alike.
type fileMapReader struct {
	input
	handles []javaClassInfo // of each class and object so far
	files   []int32
}

type javaClassInfo struct {
	name       string
	fieldCount int
}

// readFileMap returns nil for a map that it cannot read.
func readFileMap(data []byte) []int32 {
	r := &fileMapReader{input: input{data: data}}
	r.take(4) // the stream's magic and version
	// The contents of a collection follow it, up to an end mark, so there is no need to nest.
	for len(r.data) > 0 && r.err == nil {
		switch r.take(1)[0] {
		case javaObject:
			r.object()
		case javaReference:
			r.int32()
		case javaBlock:
			r.take(int(r.take(1)[0]))
		case javaEnd:
		default:
			r.fail(errMalformed)
		}
	}
	if r.err != nil {
		return nil
	}
	return r.files
}

func (r *fileMapReader) object() {
	class := r.class()
	r.handles = append(r.handles, javaClassInfo{})
	if class.name == "java.lang.Integer" {
		r.files = append(r.files, r.int32())
	} else {
		r.take(4 * class.fieldCount) // all are ints and floats
	}
}

// class reads a class with its superclasses, which have no fields.
func (r *fileMapReader) class() javaClassInfo {
	first := len(r.handles)
	for r.err == nil {
		switch r.take(1)[0] {
		case javaClass:
			class := javaClassInfo{name: r.string()}
			r.take(9) // its serial version and flags
			class.fieldCount = int(uint16(r.int16()))
			for range r.times(class.fieldCount) {
				r.take(1)
				r.string()
			}
			r.take(1) // the end of its annotations
			r.handles = append(r.handles, class)
		case javaReference:
			handle := int(r.int32()) - javaFirstHandle
			if first == len(r.handles) && handle >= 0 && handle < first {
				return r.handles[handle]
			}
			fallthrough
		case javaNull:
			if first < len(r.handles) {
				return r.handles[first]
			}
			fallthrough
		default:
			r.fail(errMalformed)
		}
	}
	return javaClassInfo{}
}

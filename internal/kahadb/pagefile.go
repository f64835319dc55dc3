package kahadb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/adler32"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/amqd/amqd/openwire"
)

// An index is a file of pages, which hold B-trees and lists:
//
//	file: 4 KiB with two copies of its properties | pages
//	page: type | int64 transaction | int64 next page, or in the last page of a value its size | int32 unused | data
//
// Pages have no checksums. Each write of several goes first to the redo file:
//
//	redo: 4 KiB with int64 transaction, int64 Adler-32 of the pages, int32 count | for each page, its int64 number and itself
const (
	fileHeaderSize = 4096
	pageHeaderSize = 21
	pagePart       = 1
	pageEnd        = 2
)

var (
	pageSizeProperty = regexp.MustCompile(`(?m)^pageSize=(\d{3,7})\r?$`)
	cleanProperty    = regexp.MustCompile(`(?m)^cleanShutdown=true\r?$`)
)

type pageFile struct {
	data, redo *os.File
	pageSize   int64
	closed     bool            // Classic stopped in good order
	redone     map[int64]int64 // where the redo file has a page
	seen       map[int64]bool  // a page has one owner, so to meet it twice is to have found damage
}

// openPageFile opens NAME.data, as it is once its last write is complete.
func openPageFile(path string) (*pageFile, error) {
	data, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &pageFile{data: data, seen: map[int64]bool{}}
	if err := f.readHeader(); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *pageFile) close() {
	f.data.Close()
	if f.redo != nil {
		f.redo.Close()
	}
}

func (f *pageFile) readHeader() error {
	header := make([]byte, fileHeaderSize)
	if _, err := f.data.ReadAt(header, 0); err != nil {
		return shortRead(err, "it has no header")
	}
	match := pageSizeProperty.FindSubmatch(header)
	if match == nil {
		return errors.New("its header gives no page size")
	}
	f.pageSize, _ = strconv.ParseInt(string(match[1]), 10, 64) // the pattern has checked it
	if f.pageSize <= pageHeaderSize {
		return fmt.Errorf("its pages have %d bytes", f.pageSize)
	}
	if f.closed = len(cleanProperty.FindAll(header, -1)) == 2; f.closed {
		return nil
	}
	return f.readRedo()
}

// shortRead replaces the error for a file that ends too soon, which is damage and not the disk's failure.
func shortRead(err error, format string, args ...any) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf(format, args...)
	}
	return err
}

// readRedo ignores a write that did not reach the redo file whole, since none of it has then reached the index.
func (f *pageFile) readRedo() error {
	redo, err := os.Open(strings.TrimSuffix(f.data.Name(), ".data") + ".redo")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	f.redo = redo
	header, entry := make([]byte, 20), make([]byte, 8+f.pageSize)
	pages, sum := map[int64]int64{}, adler32.New()
	_, err = redo.ReadAt(header, 0)
	for i := int64(0); err == nil && i < int64(binary.BigEndian.Uint32(header[16:])); i++ {
		offset := fileHeaderSize + i*int64(len(entry))
		_, err = redo.ReadAt(entry, offset)
		pages[int64(binary.BigEndian.Uint64(entry))] = offset + 8
		sum.Write(entry[8:])
	}
	if err == nil && uint64(sum.Sum32()) == binary.BigEndian.Uint64(header[8:]) {
		f.redone = pages
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// value returns the value that starts at a page.
func (f *pageFile) value(id int64) *input {
	in, page := new(input), make([]byte, f.pageSize)
	for {
		if in.err = f.readPage(id, page); in.err != nil {
			return in
		}
		next := int64(binary.BigEndian.Uint64(page[9:]))
		switch {
		case page[0] == pagePart:
			in.data, id = append(in.data, page[pageHeaderSize:]...), next
		case page[0] == pageEnd && pageHeaderSize <= next && next <= f.pageSize:
			in.data = append(in.data, page[pageHeaderSize:next]...)
			return in
		default:
			in.err = fmt.Errorf("page %d is damaged", id)
			return in
		}
	}
}

func (f *pageFile) readPage(id int64, page []byte) error {
	if id < 0 || id >= 1<<32 || f.seen[id] {
		return fmt.Errorf("a link to page %d is wrong", id)
	}
	f.seen[id] = true
	file, offset := f.data, fileHeaderSize+id*f.pageSize
	if at, ok := f.redone[id]; ok {
		file, offset = f.redo, at
	}
	_, err := file.ReadAt(page, offset)
	return shortRead(err, "it ends before page %d", id)
}

// walkTree reads a B-tree in the order of its keys. readValue must read a whole value.
//
//	node: int16 count | keys | 1 | count+1 int64 children
//	leaf: int16 count | keys | 0 | values | int64 next leaf
func walkTree[K any](f *pageFile, root int64, readKey func(*input) K, readValue func(K, *input)) error {
	in := f.value(root)
	var keys []K
	for range in.times(int(in.int16())) {
		keys = append(keys, readKey(in))
	}
	if isLeaf := !in.bool(); isLeaf {
		for i := range in.times(len(keys)) {
			readValue(keys[i], in)
		}
		in.int64()
		return in.end(root)
	}
	for range in.times(len(keys) + 1) {
		if child := in.int64(); in.err == nil {
			in.err = walkTree(f, child, readKey, readValue)
		}
	}
	return in.end(root)
}

// walkList reads a linked list whose keys are strings.
//
//	node: int64 next node, or -1 | int16 count | pairs of a key and a value
func walkList(f *pageFile, page int64, readValue func(string, *input)) error {
	for page != -1 {
		in := f.value(page)
		next := in.int64()
		for range in.times(int(in.int16())) {
			readValue(in.string(), in)
		}
		if err := in.end(page); err != nil {
			return err
		}
		page = next
	}
	return nil
}

// An input reads what Java's DataOutput wrote. After a failure it returns zeros.
type input struct {
	data []byte
	err  error
}

func (in *input) fail(err error) {
	if in.err == nil {
		in.err = err
	}
}

// end checks that the value that began at a page has been read exactly.
func (in *input) end(page int64) error {
	if errors.Is(in.err, errMalformed) || in.err == nil && len(in.data) > 0 {
		return fmt.Errorf("page %d is damaged", page)
	}
	return in.err
}

// times counts to n, or up to a failure.
func (in *input) times(n int) func(func(int) bool) {
	return func(yield func(int) bool) {
		for i := 0; i < n && in.err == nil && yield(i); {
			i++
		}
	}
}

func (in *input) take(n int) []byte {
	if in.err != nil || n > len(in.data) {
		in.fail(errMalformed)
		return make([]byte, min(n, 8))
	}
	taken := in.data[:n]
	in.data = in.data[n:]
	return taken
}

func (in *input) bool() bool   { return in.take(1)[0] != 0 }
func (in *input) int16() int16 { return int16(binary.BigEndian.Uint16(in.take(2))) }
func (in *input) int32() int32 { return int32(binary.BigEndian.Uint32(in.take(4))) }
func (in *input) int64() int64 { return int64(binary.BigEndian.Uint64(in.take(8))) }

func (in *input) string() string {
	s, err := openwire.DecodeModifiedUTF8(in.take(int(uint16(in.int16()))))
	if err != nil {
		in.fail(errMalformed)
	}
	return s
}

func (in *input) location() location { return location{in.int32(), in.int32()} }

// optionalLocation returns zero if there is none.
func (in *input) optionalLocation() location {
	if !in.bool() {
		return location{}
	}
	return in.location()
}

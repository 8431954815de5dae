package raw

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

// An object ends with an index: a frame that zstd skips, which holds every pointer that was made for the object.
// The object's key ends with the offset of that frame, so that one read fetches it.
const (
	indexMagic     = "\x51\x2a\x4d\x18"
	indexSeparator = "."
	// entryBytes is about the size of one pointer in an index, before compression.
	entryBytes = 192
)

// ErrNoIndex means that an object is of format 1, and only its pointers in Kafka say what it holds.
var ErrNoIndex = errors.New("the object has no index")

// Put stores an object with an index of the pointers, and makes those that have a range name its final key.
func (s Store) Put(ctx context.Context, object Object, pointers []*avro.Pointer) error {
	key, data := seal(object.Key, object.Data, pointers)
	err := s.Objects.Put(ctx, key, data)
	if err == nil {
		pointTo(key, pointers)
	}
	return err
}

// seal appends the index to an object's ranges, and returns the key under which the result belongs.
func seal(key string, ranges []byte, pointers []*avro.Pointer) (sealedKey string, data []byte) {
	entries := make([]byte, 0, entryBytes*len(pointers))
	var encoded []byte
	var entry avro.Pointer
	for _, p := range pointers {
		entry = *p
		entry.Object = ""
		encoded = avro.Pointers.Append(encoded[:0], &entry)
		entries = binary.AppendUvarint(entries, uint64(len(encoded)))
		entries = append(entries, encoded...)
	}
	start := len(ranges)
	data = ranges
	data = append(data, indexMagic+"\x00\x00\x00\x00"...)
	data = appendEncoded(encoder, data, entries)
	binary.LittleEndian.PutUint32(data[start+len(indexMagic):], uint32(len(data)-start-skippableHeader))
	return key + indexSeparator + strconv.Itoa(start), data
}

// pointTo makes the pointers that have a range name the object with that key.
func pointTo(key string, pointers []*avro.Pointer) {
	for _, p := range pointers {
		if p.Length > 0 {
			p.Object = key
		}
	}
}

// indexOffset returns where the index of the object with that key begins, if it has one.
func indexOffset(key string) (offset int64, indexed bool) {
	_, digits, _ := strings.Cut(path.Base(key), indexSeparator)
	offset, err := strconv.ParseInt(digits, 10, 64)
	return offset, err == nil && offset >= 0
}

// Indexed reports whether the object with that key has an index.
func Indexed(key string) bool {
	_, indexed := indexOffset(key)
	return indexed
}

// Index returns the pointers that were made for an object, with one read. They may be of several projects, and
// include those whose ranges have been blanked since. The error is ErrNoIndex for an object of format 1, ErrGone for
// one that is missing or damaged, and avro.ErrUnknownSchema for one that a newer release wrote.
func (s Store) Index(ctx context.Context, key string) ([]*avro.Pointer, error) {
	offset, indexed := indexOffset(key)
	if !indexed {
		return nil, ErrNoIndex
	}
	frame, err := s.Objects.Get(ctx, key, offset, -1)
	if errors.Is(err, objstore.ErrNotFound) || errors.Is(err, objstore.ErrShort) {
		return nil, fmt.Errorf("%w: %s: %w", ErrGone, key, err)
	}
	if err != nil {
		return nil, fmt.Errorf("read the index of %s: %w", key, err)
	}
	pointers, err := decodeIndex(frame)
	if errors.Is(err, avro.ErrUnknownSchema) {
		return nil, fmt.Errorf("the index of %s: %w", key, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: the index of %s is damaged: %w", ErrGone, key, err)
	}
	pointTo(key, pointers)
	return pointers, nil
}

func decodeIndex(frame []byte) ([]*avro.Pointer, error) {
	if len(frame) <= skippableHeader || string(frame[:len(indexMagic)]) != indexMagic {
		return nil, errors.New("it is not where the key says")
	}
	entries, err := decoder.DecodeAll(frame[skippableHeader:], nil)
	if err != nil {
		return nil, err
	}
	var pointers []*avro.Pointer
	for len(entries) > 0 {
		length, header := binary.Uvarint(entries)
		if header <= 0 || length > uint64(len(entries)-header) {
			return nil, errors.New("an entry is cut short")
		}
		entries = entries[header:]
		p := new(avro.Pointer)
		if err := avro.Pointers.Decode(entries[:length], p); err != nil {
			return nil, err
		}
		pointers = append(pointers, p)
		entries = entries[length:]
	}
	return pointers, nil
}

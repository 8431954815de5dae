// Package raw stores events as they were accepted, and reads them back by pointer.
//
// An object is a run of zstd frames, one for each pointer, so a range can be read alone and `zstd -d` reads the whole.
// It ends with an index of its pointers, so Kafka's copy of them can be made again.
package raw

import (
	"cmp"
	"encoding/binary"
	"errors"
	"path"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

// The areas of the store, each a folder under "<prefix>tracefold/".
const (
	Events = "events" // raw events, by hour
	Rows   = "rows"   // changes too large for Kafka, by hour
	Dead   = "dead"   // what dead letters keep
)

// NoProject stands for the project in the key of an object that is not one project's: raw events of several projects,
// or a record that could not be decoded.
const NoProject = "_"

// HourLayout names the folder of an hour. Its text order is its time order.
const HourLayout = "2006-01-02T15"

// ErrGone means that a range can never be read: its object is missing or damaged.
var ErrGone = errors.New("the raw events are gone")

// ErrDeleted means that a range's events were deleted on purpose.
var ErrDeleted = errors.New("the events have been deleted")

// This fails only on a bad option.
var decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(0))

// Store is our part of a bucket, which may be shared with other programs.
type Store struct {
	Objects objstore.Store
	Prefix  string
	// Quick is for a process whose cores ClickHouse needs too. It saves two fifths of zstd's time, for a third more
	// bytes. In a burst it leaves all that exceeds quickBytesPerCore uncompressed.
	Quick bool
}

// Folder returns the start of every key in an area.
func (s Store) Folder(area string) string { return s.Prefix + "tracefold/" + area + "/" }

// NewKey returns an unused key in an area that is kept by hour. It ends with a UUID of version 7 for the time at.
func (s Store) NewKey(area, projectID string, at time.Time) string {
	return s.Folder(area) + at.UTC().Format(HourLayout) + "/" + projectID + "/" + newName(at)
}

func newName(at time.Time) string {
	id := uuid.New()
	binary.BigEndian.PutUint64(id[:8], uint64(at.UnixMilli())<<16|0x7000|uint64(id[7]))
	return id.String()
}

// ProjectOf returns the project in a key that NewKey has made, which may be NoProject.
func ProjectOf(key string) string { return path.Base(path.Dir(key)) }

// hourFolder returns the start of a key, up to its project.
func hourFolder(key string) string {
	projectFolder, _ := path.Split(key)
	folder, _ := path.Split(strings.TrimSuffix(projectFolder, "/"))
	return folder
}

// CompareKeys orders the keys of an area by the time for which NewKey made them, whatever their projects are.
func CompareKeys(a, b string) int {
	return cmp.Or(cmp.Compare(hourFolder(a), hourFolder(b)), cmp.Compare(path.Base(a), path.Base(b)))
}

// KeyTime returns the time for which NewKey made a key. The key of an object of format 1 holds no time.
func KeyTime(key string) (at time.Time, known bool) {
	name, _, _ := strings.Cut(path.Base(key), indexSeparator)
	id, err := uuid.Parse(name)
	if err != nil || id.Version() != 7 {
		return time.Time{}, false
	}
	return time.Unix(id.Time().UnixTime()), true
}

// Object gathers the ranges of one object. Its key gets an ending when it is stored.
type Object struct {
	Key   string
	Data  []byte
	quick bool
}

// NewObject returns an empty object under a new key.
func (s Store) NewObject(area, projectID string, at time.Time) Object {
	return Object{Key: s.NewKey(area, projectID, at), quick: s.Quick}
}

// Expect makes room for payloads of that size in all, also if they stay uncompressed.
func (o *Object) Expect(bytes int) {
	if len(o.Data)+bytes > cap(o.Data) {
		// Unlike append, make does not touch a large block, so the part that compression saves takes no memory.
		o.Data = append(make([]byte, 0, len(o.Data)+len(o.Data)/4+bytes+bytes/32), o.Data...)
	}
}

// Add compresses payload into the object and makes p point to it.
func (o *Object) Add(p *avro.Pointer, payload []byte) {
	p.Object = o.Key
	p.Offset = int64(len(o.Data))
	p.Size = int64(len(payload))
	o.Data = appendFrame(o.Data, payload, o.quick)
	p.Length = int64(len(o.Data)) - p.Offset
}

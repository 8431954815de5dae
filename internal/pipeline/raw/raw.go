// Package raw stores events as they were accepted, and reads them back by pointer.
//
// An object is a run of zstd frames, one for each pointer, so a range can be read alone and `zstd -d` reads the whole.
// It ends with an index of its pointers, so Kafka's copy of them can be made again.
package raw

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// The areas of the store, each a folder under "<prefix>tracefold/".
const (
	Events = "events" // raw events, by hour
	Rows   = "rows"   // changes too large for Kafka, by hour
	Dead   = "dead"   // what dead letters keep
)

// HourLayout names the folder of an hour. Its text order is its time order.
const HourLayout = "2006-01-02T15"

const (
	// readGap is the most unwanted bytes that a read takes along to save a request.
	readGap         = 512 << 10
	concurrentReads = 32
)

// ErrGone means that a range can never be read: its object is missing or damaged.
var ErrGone = errors.New("the raw events are gone")

// ErrDeleted means that a range's events were deleted on purpose.
var ErrDeleted = errors.New("the events have been deleted")

// These fail only on a bad option.
var (
	encoders   = map[bool]*zstd.Encoder{false: newEncoder(false), true: newEncoder(true)}
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(0))
)

func newEncoder(quick bool) *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithNoEntropyCompression(quick),
		zstd.WithLowerEncoderMem(true), zstd.WithWindowSize(1<<20))
	return encoder
}

// Store is our corner of a bucket that may be shared.
type Store struct {
	Objects objstore.Store
	Prefix  string
	// Quick saves two fifths of zstd's time, for a third more bytes. That pays where ClickHouse needs the same cores.
	Quick bool
}

// Folder returns the start of every key in an area.
func (s Store) Folder(area string) string { return s.Prefix + "tracefold/" + area + "/" }

// NewKey returns an unused key in an area that is kept by hour. It ends with a UUID of version 7 for the time at.
func (s Store) NewKey(area, projectID string, at time.Time) string {
	id := uuid.New()
	binary.BigEndian.PutUint64(id[:8], uint64(at.UnixMilli())<<16|0x7000|uint64(id[7]))
	return s.Folder(area) + at.UTC().Format(HourLayout) + "/" + projectID + "/" + id.String()
}

// KeyTime returns the time for which NewKey made a key. That of an object of format 1 does not tell.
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

// Expect makes room for payloads of that size in all, which mostly compress to less than two thirds.
func (o *Object) Expect(bytes int) { o.Data = slices.Grow(o.Data, bytes*2/3) }

// Add compresses payload into the object and makes p point to it.
func (o *Object) Add(p *avro.Pointer, payload []byte) {
	p.Object, p.Offset, p.Size = o.Key, int64(len(o.Data)), int64(len(payload))
	o.Data = encoders[o.quick].EncodeAll(payload, o.Data)
	p.Length = int64(len(o.Data)) - p.Offset
}

// Frame is a range as it is stored. It is nil if the range is gone.
type Frame []byte

// Payload decompresses the frame that p points to.
func (f Frame) Payload(p *avro.Pointer) ([]byte, error) {
	if f == nil {
		return nil, fmt.Errorf("%w: %s is missing or too short", ErrGone, p.Object)
	}
	if f.Blanked() {
		return nil, ErrDeleted
	}
	// The decoder copies in whole words when it has a little room to spare.
	payload, err := decoder.DecodeAll(f, make([]byte, 0, min(max(p.Size, 0), 64<<20)+16))
	if err != nil {
		return nil, fmt.Errorf("%w: %s is damaged at byte %d: %w", ErrGone, p.Object, p.Offset, err)
	}
	return payload, nil
}

// Read returns the frame of each pointer, with one request for the ranges that lie close together in one object.
// An error means that the store could not be asked.
func (s Store) Read(ctx context.Context, pointers []*avro.Pointer) ([]Frame, error) {
	var order []int
	for i, p := range pointers {
		if p.Object != "" && p.Offset >= 0 && p.Length > 0 && p.Offset+p.Length > 0 {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(pointers[a].Object, pointers[b].Object), cmp.Compare(pointers[a].Offset, pointers[b].Offset))
	})
	frames := make([]Frame, len(pointers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for len(order) > 0 {
		first := pointers[order[0]]
		end, count := first.Offset, 0
		for ; count < len(order); count++ {
			p := pointers[order[count]]
			if p.Object != first.Object || p.Offset > end+readGap {
				break
			}
			end = max(end, p.Offset+p.Length)
		}
		together := order[:count]
		order = order[count:]
		group.Go(func() error {
			data, err := s.Objects.Get(ctx, first.Object, first.Offset, end-first.Offset)
			if errors.Is(err, objstore.ErrNotFound) || errors.Is(err, objstore.ErrShort) || errors.Is(err, objstore.ErrInvalidKey) {
				return nil
			}
			if err != nil {
				return telemetry.At(fmt.Errorf("read %s: %w", first.Object, err), first)
			}
			for _, i := range together {
				frames[i] = data[pointers[i].Offset-first.Offset:][:pointers[i].Length]
			}
			return nil
		})
	}
	return frames, group.Wait()
}

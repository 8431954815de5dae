package raw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

const (
	// readGap is the most unwanted bytes that a read takes along to save a request.
	readGap         = 512 << 10
	concurrentReads = 32
)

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
	with := decoder
	if p.Size > largeBytes {
		// A decoder refers to its last frame and payload until its next use, and there is a shared one for each core.
		with, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // This fails only on a bad option.
		defer with.Close()
	}
	// The decoder copies in whole words when it has a little room to spare.
	payload, err := with.DecodeAll(f, make([]byte, 0, min(max(p.Size, 0), 64<<20)+16))
	if err != nil {
		return nil, fmt.Errorf("%w: %s is damaged at byte %d: %w", ErrGone, p.Object, p.Offset, err)
	}
	return payload, nil
}

// Read returns the frame of each pointer, with one request for the ranges that lie close together in one object.
// An error means that the store could not be asked.
func (s Store) Read(ctx context.Context, pointers []*avro.Pointer) ([]Frame, error) {
	frames := make([]Frame, len(pointers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for _, read := range planReads(pointers) {
		group.Go(func() error {
			data, err := s.Objects.Get(ctx, read.object, read.start, read.end-read.start)
			switch {
			case errors.Is(err, objstore.ErrNotFound), errors.Is(err, objstore.ErrShort),
				errors.Is(err, objstore.ErrInvalidKey):
				return nil
			case err != nil:
				return telemetry.At(fmt.Errorf("read %s: %w", read.object, err), pointers[read.indexes[0]])
			}
			for _, i := range read.indexes {
				frames[i] = data[pointers[i].Offset-read.start:][:pointers[i].Length]
			}
			return nil
		})
	}
	return frames, group.Wait()
}

// rangeRead is one request to the store, with the indexes of the pointers that it serves.
type rangeRead struct {
	object     string
	start, end int64
	indexes    []int
}

// planReads leaves out the pointers that have no valid range.
func planReads(pointers []*avro.Pointer) (reads []rangeRead) {
	var indexes []int
	for i, p := range pointers {
		if p.Object != "" && p.Offset >= 0 && p.Length > 0 && p.Offset+p.Length > 0 {
			indexes = append(indexes, i)
		}
	}
	slices.SortFunc(indexes, func(i, j int) int {
		a, b := pointers[i], pointers[j]
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Offset, b.Offset))
	})
	for _, i := range indexes {
		p := pointers[i]
		if n := len(reads); n == 0 || p.Object != reads[n-1].object || p.Offset > reads[n-1].end+readGap {
			reads = append(reads, rangeRead{object: p.Object, start: p.Offset})
		}
		read := &reads[len(reads)-1]
		read.end = max(read.end, p.Offset+p.Length)
		read.indexes = append(read.indexes, i)
	}
	return reads
}

package raw

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

const (
	// skippableHeader is the size of what starts a frame that zstd skips: four bytes of magic, and four of length.
	skippableHeader = 8
	blankMagic      = "\x50\x2a\x4d\x18"
)

// Blanked reports whether the frame's events have been deleted.
func (f Frame) Blanked() bool { return bytes.HasPrefix(f, []byte(blankMagic)) }

// Blank overwrites ranges with empty frames of the same length, so that all other pointers stay right.
func (s Store) Blank(ctx context.Context, pointers []*avro.Pointer) error {
	byObject := map[string][]*avro.Pointer{}
	for _, p := range pointers {
		byObject[p.Object] = append(byObject[p.Object], p)
	}
	group, ctx := errgroup.WithContext(ctx)
	// Each goroutine holds a whole object in memory.
	group.SetLimit(4)
	for _, key := range slices.Sorted(maps.Keys(byObject)) {
		group.Go(func() error {
			data, err := s.Objects.Get(ctx, key, 0, -1)
			if errors.Is(err, objstore.ErrNotFound) || errors.Is(err, objstore.ErrInvalidKey) {
				return nil
			}
			if err != nil || !blank(data, byObject[key]) {
				return err
			}
			return s.Objects.Put(ctx, key, data)
		})
	}
	return group.Wait()
}

func blank(object []byte, ranges []*avro.Pointer) (changed bool) {
	for _, p := range ranges {
		if p.Offset < 0 || p.Length < skippableHeader || p.Offset > int64(len(object))-p.Length {
			continue
		}
		if frame := Frame(object[p.Offset:][:p.Length]); !frame.Blanked() {
			clear(frame)
			binary.LittleEndian.PutUint32(frame[copy(frame, blankMagic):], uint32(p.Length-skippableHeader))
			changed = true
		}
	}
	return changed
}

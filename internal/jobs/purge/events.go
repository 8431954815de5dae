package purge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// pointersAtOnce bounds the pointers that are checked together.
const pointersAtOnce = 20_000

// blankEvents overwrites the deleted ranges of the projects' raw objects. A pass that has found more to delete is
// followed by another, because it may have passed over that entity's other events. expired is what deleteHours
// was given.
func (r *round) blankEvents(ctx context.Context, expired map[string]row.Time) error {
	for range maxPasses {
		pass := &eventsPass{
			checker:    r.newChecker(),
			expired:    expired,
			seed:       maphash.MakeSeed(),
			covered:    map[uint64]raw.Coverage{},
			unsearched: map[string]int64{},
		}
		if err := pass.run(ctx); err != nil || !pass.matchedMore {
			return err
		}
	}
	return errors.New("the raw objects keep showing more events to erase")
}

// eventsPass finds each of the projects' ranges once, in their own raw objects and in those that they share.
// Kafka has the pointers to nearly all of them.
// An object's index is read only if the pointers do not cover the object, because its request was never acknowledged
// or because they have been lost.
type eventsPass struct {
	*checker
	// expired is the moment through which each project's objects have been deleted by whole hours.
	expired map[string]row.Time
	// covered is filed by a hash of the object's key, which is made with seed.
	covered map[uint64]raw.Coverage
	seed    maphash.Seed
	// gathered are the pointers that wait for the next flush.
	gathered []candidate
	// unsearched counts each project's objects that have neither an index nor a pointer.
	unsearched map[string]int64
}

func (e *eventsPass) run(ctx context.Context) error {
	// Held pointers move to the overflow lane, so that is read after them.
	lanes := e.Names.Stage(kafka.Processor).Lanes()
	for _, reader := range []kafka.Stage{lanes[0], e.Names.Release(), lanes[1]} {
		if err := e.readTopic(ctx, reader); err != nil {
			return err
		}
	}
	for _, folder := range append(slices.Sorted(maps.Keys(e.byProject)), raw.NoProject) {
		err := e.eachHour(ctx, raw.Events, folder, afterAllObjects(), func(keys []string) error {
			return e.readIndexes(ctx, slices.DeleteFunc(keys, e.coveredByPointers))
		})
		if err != nil {
			return err
		}
	}
	if err := e.readLetterCopies(ctx); err != nil {
		return err
	}
	for _, t := range e.tasks {
		t.UnsearchedObjects = e.unsearched[t.ProjectID] + e.unsearched[raw.NoProject]
	}
	return e.flush(ctx)
}

// readTopic gathers the projects' pointers from all that a reader's topic still has.
func (e *eventsPass) readTopic(ctx context.Context, reader kafka.Stage) error {
	positions, err := e.Topics.Positions(ctx, reader)
	if err != nil {
		return err
	}
	whole := map[int32]kafka.Range{}
	for partition, at := range positions {
		whole[partition] = kafka.Range{From: at.Start, To: at.End}
	}
	return e.Topics.Scan(ctx, reader.Topic, whole, func(records []*kgo.Record) error {
		for _, record := range records {
			var seen avro.Pointer
			err := avro.Pointers.Decode(record.Value, &seen)
			if errors.Is(err, avro.ErrUnknownSchema) {
				return err
			}
			if err != nil || seen.Object == "" {
				continue
			}
			isOurs := e.byProject[seen.ProjectID] != nil
			if isOurs || raw.ProjectOf(seen.Object) == raw.NoProject {
				hash := maphash.String(e.seed, seen.Object)
				e.covered[hash] = e.covered[hash].With(&seen)
			}
			if !isOurs {
				continue
			}
			// A copy does not keep the other projects' records in memory.
			pointer := new(avro.Pointer)
			_ = avro.Pointers.Decode(slices.Clone(record.Value), pointer)
			// A pointer that was only passed on is met again in the next topic.
			applied := record.Offset < positions[record.Partition].Committed
			if err := e.gather(ctx, candidate{pointer, applied}); err != nil {
				return err
			}
		}
		return nil
	})
}

// coveredByPointers reports whether an object's index could add nothing to the pointers that Kafka has.
func (e *eventsPass) coveredByPointers(key string) bool {
	coverage, hasPointers := e.covered[maphash.String(e.seed, key)]
	return coverage.Spans(key) || (hasPointers && !raw.Indexed(key))
}

func (e *eventsPass) readIndexes(ctx context.Context, keys []string) error {
	for some := range slices.Chunk(keys, concurrentCalls) {
		indexes, err := mapInParallel(some, func(key string) ([]*avro.Pointer, error) {
			pointers, err := e.Raw.Index(ctx, key)
			if errors.Is(err, raw.ErrNoIndex) || errors.Is(err, raw.ErrGone) {
				return nil, nil
			}
			return pointers, err
		})
		if err != nil {
			return err
		}
		for i, pointers := range indexes {
			if pointers == nil {
				e.unsearched[raw.ProjectOf(some[i])]++
			}
		}
		for _, pointer := range slices.Concat(indexes...) {
			if err := e.gather(ctx, candidate{Pointer: pointer}); err != nil {
				return err
			}
		}
	}
	return nil
}

// readLetterCopies also finds the copies that no letter names, because their stage died before it could send one.
// Such a copy without an index cannot be searched, and nothing can use it, so it is deleted.
func (e *eventsPass) readLetterCopies(ctx context.Context) error {
	var unindexed []string
	err := e.eachOwnKey(ctx, raw.Dead, func(key string) error {
		if raw.Indexed(key) {
			return e.readIndexes(ctx, []string{key})
		}
		unindexed = append(unindexed, key)
		return nil
	})
	if err != nil {
		return err
	}
	return e.Letters.DeleteOrphans(ctx, unindexed)
}

func (e *eventsPass) gather(ctx context.Context, pointer candidate) error {
	if e.byProject[pointer.ProjectID] == nil || pointer.Object == "" || e.wentWithItsHour(pointer.Pointer) {
		return nil
	}
	e.gathered = append(e.gathered, pointer)
	if len(e.gathered) < pointersAtOnce {
		return nil
	}
	return e.flush(ctx)
}

// wentWithItsHour reports whether deleteHours has deleted the pointer's object.
func (e *eventsPass) wentWithItsHour(pointer *avro.Pointer) bool {
	folder := e.Raw.Folder(raw.Events)
	firstKept := folder + (e.expired[pointer.ProjectID] + 1).Std().UTC().Format(raw.HourLayout)
	isOwn := raw.ProjectOf(pointer.Object) == pointer.ProjectID
	return isOwn && pointer.Object > folder && pointer.Object < firstKept
}

// flush blanks those of the gathered pointers' ranges that are deleted and still hold events.
func (e *eventsPass) flush(ctx context.Context) error {
	deleted, err := e.deletedOf(ctx, e.gathered)
	e.gathered = nil
	if err != nil {
		return err
	}
	var pointers []*avro.Pointer
	for pointer := range deleted {
		pointers = append(pointers, pointer)
	}
	slices.SortFunc(pointers, compareRanges)
	pointers = slices.CompactFunc(pointers, func(a, b *avro.Pointer) bool { return compareRanges(a, b) == 0 })
	for some := range chunk.ByWeight(pointers, readBytes, (*avro.Pointer).Weight) {
		blanked, err := e.blank(ctx, some)
		if err != nil {
			return err
		}
		for _, pointer := range blanked {
			if owner := deleted[pointer]; owner != nil {
				owner.countErased(pointer)
			}
		}
	}
	return nil
}

func compareRanges(a, b *avro.Pointer) int {
	return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Offset, b.Offset))
}

func (t *task) countErased(pointer *avro.Pointer) {
	t.RawBytes += pointer.Length
	subject := deletion.Subject{Key: entity.KeyOf(pointer)}
	own := subject.OwnKey()
	if target := t.target(own.Kind, own.ID); target != nil {
		target.Found = true
	}
}

// blank returns the pointers whose ranges it has overwritten, once it has read them back as empty.
func (p *Purger) blank(ctx context.Context, pointers []*avro.Pointer) ([]*avro.Pointer, error) {
	filled, err := p.withEvents(ctx, pointers)
	if err != nil {
		return nil, err
	}
	if err := p.Raw.Blank(ctx, filled); err != nil {
		return nil, err
	}
	left, err := p.withEvents(ctx, filled)
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("%s still holds deleted events after it was overwritten", left[0].Object)
	}
	return filled, err
}

func (p *Purger) withEvents(ctx context.Context, pointers []*avro.Pointer) ([]*avro.Pointer, error) {
	frames, err := p.Raw.Read(ctx, pointers)
	if err != nil {
		return nil, err
	}
	var filled []*avro.Pointer
	for i, frame := range frames {
		if frame != nil && !frame.Blanked() {
			filled = append(filled, pointers[i])
		}
	}
	return filled, nil
}

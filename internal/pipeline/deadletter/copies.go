package deadletter

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// copyEvents copies the events of one entity to a new object in an area, and returns pointers to the copy.
// A pointer whose events are gone is returned as it was.
func copyEvents(
	ctx context.Context, store raw.Store, area string, sources []avro.Pointer,
) (copies []avro.Pointer, isGone []bool, err error) {
	copies = slices.Clone(sources)
	pointers := make([]*avro.Pointer, len(copies))
	for i := range copies {
		pointers[i] = &copies[i]
	}
	frames, err := store.Read(ctx, pointers)
	if err != nil {
		return nil, nil, err
	}
	isGone = make([]bool, len(copies))
	object := store.NewObject(area, copies[0].ProjectID, time.Now())
	var moved []*avro.Pointer
	for i, pointer := range pointers {
		if frames[i] == nil {
			// A pointer without an object never had events.
			isGone[i] = pointer.Object != ""
			continue
		}
		pointer.Object = object.Key
		pointer.Offset = int64(len(object.Data))
		object.Data = append(object.Data, frames[i]...)
		moved = append(moved, pointer)
	}
	if len(object.Data) == 0 {
		return copies, isGone, nil
	}
	if err := store.Put(ctx, object, moved); err != nil {
		return nil, nil, fmt.Errorf("copy the source events: %w", err)
	}
	return copies, isGone, nil
}

// Copies returns the keys of the objects that open letters name.
func (q Queue) Copies(ctx context.Context) (map[string]bool, error) {
	var letters ledger
	if err := letters.read(ctx, q.Kafka, q.Client); err != nil {
		return nil, err
	}
	isNamed := map[string]bool{}
	for _, records := range letters.open {
		for _, record := range records {
			for _, key := range record.objects() {
				isNamed[key] = true
			}
		}
	}
	return isNamed, nil
}

// DeleteOrphans deletes those of the copies that no open letter names. A copy is stored before its letter is sent, so
// a crash between the two leaves such an orphan. The caller must pass no copy whose letter may still be on its way.
func (q Queue) DeleteOrphans(ctx context.Context, copies []string) error {
	if len(copies) == 0 {
		return nil
	}
	isNamed, err := q.Copies(ctx)
	if err != nil {
		return err
	}
	orphans := slices.DeleteFunc(copies, func(key string) bool { return isNamed[key] })
	return q.Raw.Objects.Delete(ctx, orphans...)
}

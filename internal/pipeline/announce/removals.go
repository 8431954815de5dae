package announce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// The tables can tell which rows there are, but not which there were. So the places from which rows are removed are
// also kept in the bucket, from where their tombstones can be made again after Kafka has been lost or the feed has
// been off.

// Removals is the area of the bucket that holds those places, by hour.
const Removals = "removed"

// KeepRemoval notes in the bucket that rows are removed from places in a table.
func KeepRemoval(ctx context.Context, store raw.Store, table string, places []avro.Place) error {
	if len(places) == 0 {
		return nil
	}
	notice := avro.FeedNotices.Append(nil, &avro.FeedNotice{Table: table, Places: places})
	return store.Objects.Put(ctx, store.NewKey(Removals, raw.NoProject, time.Now()), notice)
}

// KeepAsRemovals is KeepRemoval for all places in notices that have been read from Kafka. It passes over the records
// that are no notices.
func KeepAsRemovals(ctx context.Context, store raw.Store, notices []*kgo.Record) error {
	byTable := map[string][]avro.Place{}
	for _, record := range notices {
		var notice avro.FeedNotice
		if avro.FeedNotices.Decode(record.Value, &notice) == nil {
			byTable[notice.Table] = append(byTable[notice.Table], notice.Places...)
		}
	}
	for _, source := range Sources {
		if err := KeepRemoval(ctx, store, source.Table, byTable[source.Table]); err != nil {
			return err
		}
	}
	return nil
}

// EachRemoval calls f with the removals that have been kept since the hour of a time.
func EachRemoval(ctx context.Context, store raw.Store, since time.Time, f func(avro.FeedNotice) error) error {
	first := store.Folder(Removals) + since.UTC().Format(raw.HourLayout)
	for key, err := range store.Objects.List(ctx, store.Folder(Removals)) {
		if err != nil {
			return fmt.Errorf("list the removed rows: %w", err)
		}
		if key < first {
			continue
		}
		var notice avro.FeedNotice
		data, err := store.Objects.Get(ctx, key, 0, -1)
		if errors.Is(err, objstore.ErrNotFound) {
			// It has expired since it was listed.
			continue
		}
		if err == nil {
			err = avro.FeedNotices.Decode(data, &notice)
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", key, err)
		}
		if err := f(notice); err != nil {
			return err
		}
	}
	return nil
}

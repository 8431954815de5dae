// Package announce tells the feed's stage which rows to look at.
//
// A stage that writes a span or a score announces its place afterwards, and then commits. A deletion announces its rows
// after it has written its markers, and before it removes the rows. An announcement says nothing of what has happened,
// so any can be repeated, in any order.
package announce

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// maxNoticeBytes keeps a notice far below Kafka's limit on a record.
const maxNoticeBytes = 128 << 10

// Send announces places in a table, and waits until Kafka has them.
func Send(ctx context.Context, producer kafka.Producer, names kafka.Names, table string, places []avro.Place) error {
	return kafka.Send(producer, records(names, table, places)...)(ctx)
}

// records puts many places into each notice. The notices about one span or score all have the same key, so one member
// of the stage publishes all its records, in order.
func records(names kafka.Names, table string, places []avro.Place) []*kgo.Record {
	byKey := map[byte][]avro.Place{}
	for _, place := range places {
		key := keyOf(table, place)
		byKey[key] = append(byKey[key], place)
	}
	var notices []*kgo.Record
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		for some := range chunk.ByWeight(byKey[key], maxNoticeBytes, placeBytes) {
			notices = append(notices, &kgo.Record{
				Topic:     names.FeedNotices(),
				Partition: kafka.ByKey,
				Key:       []byte{key},
				Value:     avro.FeedNotices.Append(nil, &avro.FeedNotice{Table: table, Places: some}),
			})
		}
	}
	return notices
}

// keyOf keeps a trace's spans together, because ClickHouse does. A score may change its trace.
func keyOf(table string, place avro.Place) byte {
	if table == row.Scores {
		return byte(xxhash.Sum64String(place.ID))
	}
	return byte(xxhash.Sum64String(place.TraceID))
}

func placeBytes(place avro.Place) int {
	const timeAndLengths = 16
	return len(place.ProjectID) + len(place.TraceID) + len(place.ID) + timeAndLengths
}

// Repeat sends notices that have been read from Kafka once more, and waits until Kafka has them. It leaves out the
// records that are no notices, which would only become dead letters again.
func Repeat(ctx context.Context, producer kafka.Producer, notices []*kgo.Record) error {
	var copies []*kgo.Record
	for _, notice := range notices {
		if !errors.Is(avro.FeedNotices.Decode(notice.Value, new(avro.FeedNotice)), avro.ErrCorrupt) {
			copies = append(copies, &kgo.Record{
				Topic: notice.Topic, Partition: notice.Partition, Key: notice.Key, Value: notice.Value,
			})
		}
	}
	return kafka.Send(producer, copies...)(ctx)
}

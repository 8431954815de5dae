package sim

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/feed"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs/purge"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/writer"
)

// plant is a fault that is put into the pipeline on purpose, to show that the simulation finds it. Each is made by
// wrapping something that a role is given, so the pipeline's own code has no switch for any.
type plant string

const (
	noPlant plant = ""
	// deletionCheckedOnce leaves the processor's check of deletions as the only one: the writers do not look again.
	deletionCheckedOnce plant = "a deletion is checked only once"
	// lastCheckTooEarly has purge make its last search without waiting for what the stages have in hand.
	lastCheckTooEarly  plant = "the last check of a deletion waits for no stage"
	fenceIgnored       plant = "the writers ignore the fence"
	commitBeforeStore  plant = "the processor commits before its rows are stored"
	lossUnreported     plant = "a stage does not report the rows that it stored after losing its partition"
	removalUnannounced plant = "a deletion does not tell the feed"
	// markersIgnored has the feed publish a row that a deletion has announced and not yet removed.
	markersIgnored plant = "the feed does not look for deletions"
)

func (f plant) writerDeletions(sound writer.Deletions) writer.Deletions {
	if f == deletionCheckedOnce {
		return nothingDeleted{sound}
	}
	return sound
}

type nothingDeleted struct{ writer.Deletions }

func (nothingDeleted) DeletedWrites(_ context.Context, writes []deletion.Write) ([]bool, error) {
	return make([]bool, len(writes)), nil
}

func (f plant) feedDeletions(sound feed.Deletions) feed.Deletions {
	if f == markersIgnored {
		return noRowDeleted{sound}
	}
	return sound
}

type noRowDeleted struct{ feed.Deletions }

func (noRowDeleted) DeletedRows(_ context.Context, rows []deletion.Row) ([]bool, error) {
	return make([]bool, len(rows)), nil
}

func (f plant) purgeProducer(sound kafka.Producer) kafka.Producer {
	if f == removalUnannounced {
		return discarding{}
	}
	return sound
}

type discarding struct{}

func (discarding) TryProduce(_ context.Context, record *kgo.Record, done func(*kgo.Record, error)) {
	done(record, nil)
}

func (f plant) purgeTopics(sound purge.Topics) purge.Topics {
	if f == lastCheckTooEarly {
		return allCommitted{sound}
	}
	return sound
}

// allCommitted shows each stage's topic as ending where the stage is.
type allCommitted struct{ purge.Topics }

func (t allCommitted) Positions(ctx context.Context, of kafka.Stage) (map[int32]kafka.Position, error) {
	positions, err := t.Topics.Positions(ctx, of)
	for number, at := range positions {
		if of.Group != names.Deletion().Group {
			positions[number] = kafka.Position{Start: at.Start, Committed: at.Committed, End: at.Committed}
		}
	}
	return positions, err
}

func (f plant) handler(stageName string, sound stage.Handler) stage.Handler {
	return func(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
		if f == fenceIgnored && strings.HasPrefix(stageName, kafka.Writer("")) {
			removeOwners(batch)
		}
		pending, err := sound(ctx, batch)
		if f == commitBeforeStore && stageName == kafka.Processor {
			pending.Wait = nil
		}
		if f == lossUnreported {
			pending.Lost = nil
		}
		return pending, err
	}
}

// removeOwners makes every change but a barrier one that any fence admits.
func removeOwners(batch []*stage.PartitionBatch) {
	for _, partition := range batch {
		for i, record := range partition.Records {
			var change avro.Change
			if avro.Changes.Decode(record.Value, &change) != nil || change.Barrier {
				continue
			}
			change.Owner = 0
			partition.Records[i] = &kgo.Record{
				Topic:     record.Topic,
				Partition: record.Partition,
				Offset:    record.Offset,
				Value:     avro.Changes.Append(nil, &change),
			}
		}
	}
}

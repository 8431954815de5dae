package gaps

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

const checkpointsTable = "tracefold_checkpoints"

// checkpointRow is ClickHouse's copy of a checkpoint.
type checkpointRow struct {
	Installation string `col:"installation"`
	Sequence     uint64 `col:"sequence"`
	// StoredThrough is zero if none was known.
	StoredThrough row.Time `col:"stored_through"`
}

// readers returns each topic whose records can be lost, with the group whose commit says which are no longer needed.
// The catalog and the deletions are whole in the bucket, and status reports are of no use later.
func (w *Watcher) readers() []kafka.Stage {
	readers := []kafka.Stage{w.Kafka.Release(), w.Kafka.Resolution()}
	for _, stage := range w.Kafka.Stages() {
		readers = append(readers, stage.Lanes()...)
	}
	return readers
}

// readState returns the last checkpoint and what Kafka says now, and brings the catalog up to date.
//
// The order of the reads matters: the checkpoint, the starts, the commits, the ends. Each can only have grown since
// the one before it was read, so a pipeline that moves meanwhile never looks like a loss.
func (w *Watcher) readState(ctx context.Context) (last checkpoint, now map[string]topicView, err error) {
	last, err = w.readCheckpoint(ctx)
	if err != nil {
		return last, nil, err
	}
	var topics []string
	for _, reader := range w.readers() {
		topics = append(topics, reader.Topic)
	}
	ids, err := kafka.TopicIDs(ctx, w.Admin, topics...)
	if err != nil {
		return last, nil, err
	}
	for _, topic := range topics {
		if ids[topic] == "" {
			return last, nil, fmt.Errorf("the topic %s is missing: run `tracefold recover`", topic)
		}
	}
	starts, err := listed(w.Admin.ListStartOffsets(ctx, topics...))
	if err != nil {
		return last, nil, err
	}
	commits := map[string]map[int32]kafka.Commit{}
	for _, reader := range w.readers() {
		commits[reader.Topic], err = kafka.Commits(ctx, w.Admin, reader)
		if err != nil {
			return last, nil, err
		}
	}
	ends, err := listed(w.Admin.ListEndOffsets(ctx, topics...))
	if err != nil {
		return last, nil, err
	}
	now = map[string]topicView{}
	for _, topic := range topics {
		now[topic] = topicView{id: ids[topic], partitions: map[int32]position{}}
		for partition, end := range ends[topic] {
			at := position{start: starts[topic][partition].Offset, commit: noCommit, end: end.Offset}
			if commit, has := commits[topic][partition]; has {
				at.commit = commit.Offset
			}
			now[topic].partitions[partition] = at
		}
	}
	return last, now, w.Catalog.Sync(ctx)
}

func listed(offsets kadm.ListedOffsets, err error) (kadm.ListedOffsets, error) {
	if err := errors.Join(err, offsets.Error()); err != nil {
		return nil, fmt.Errorf("list offsets: %w", err)
	}
	return offsets, nil
}

// checkCommits warns of a group's commits that are lost, and resets those that lie past their partition's end.
func (w *Watcher) checkCommits(ctx context.Context, reader kafka.Stage, mark topicMark, now topicView) {
	for partition, at := range now.partitions {
		was := mark.Partitions[partition]
		if at.commit == noCommit && was.Commit > at.start && mark.ID == now.id {
			w.Log.Warn("a group has lost its offset, and handles again what Kafka still has", "group", reader.Group,
				"topic", reader.Topic, "partition", partition, "from", at.start, "to", was.Commit-1)
		}
		// A commit past the end would have the group pass over new records. Kafka refuses to move it while the group
		// has members, but those start over by themselves.
		if at.commit > at.end {
			offsets := kadm.Offsets{}
			offsets.AddOffset(reader.Topic, partition, at.start, -1)
			_ = w.Admin.CommitAllOffsets(ctx, reader.Group, offsets)
		}
	}
}

func (w *Watcher) checkpointKey() string { return w.Raw.Folder("recovery") + "checkpoint.json" }

func (w *Watcher) readCheckpoint(ctx context.Context) (last checkpoint, err error) {
	data, err := w.Raw.Objects.Get(ctx, w.checkpointKey(), 0, -1)
	if errors.Is(err, objstore.ErrNotFound) {
		return checkpoint{Installation: catalog.NewID()}, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &last)
	}
	if err != nil {
		return last, fmt.Errorf("read %s: %w", w.checkpointKey(), err)
	}
	return last, nil
}

func (w *Watcher) writeCheckpoint(ctx context.Context, next checkpoint) error {
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return w.Raw.Objects.Put(ctx, w.checkpointKey(), data)
}

// checkClickHouse files a gap if ClickHouse's copy of the checkpoint is older than the bucket's.
func (w *Watcher) checkClickHouse(ctx context.Context, last checkpoint) error {
	// A ClickHouse that hangs must leave time to write the checkpoint.
	limited, cancel := context.WithTimeout(ctx, checkTimeout/2)
	defer cancel()
	query := "SELECT installation, sequence, stored_through FROM " + checkpointsTable +
		" WHERE installation = " + clickhouse.Quote(last.Installation) + " ORDER BY sequence DESC LIMIT 1"
	var copies []checkpointRow
	err := w.ClickHouse.Current(limited, []string{checkpointsTable}, func(q clickhouse.Querier) (err error) {
		copies, err = clickhouse.Select[checkpointRow](limited, q, query)
		return err
	})
	if err != nil {
		return fmt.Errorf("read the checkpoint in ClickHouse: %w", err)
	}
	var copied checkpointRow
	if len(copies) > 0 {
		copied = copies[0]
	}
	if copied.Sequence >= last.Sequence {
		return nil
	}
	var from time.Time
	if copied.StoredThrough != 0 {
		from = copied.StoredThrough.Std().UTC()
	}
	gap := catalog.Gap{ID: fmt.Sprintf("clickhouse/%d", last.Sequence), Cause: catalog.GapRestored}
	// The next checkpoint is due at once, so that the loss is not found again.
	w.writtenAt = time.Time{}
	return w.file(ctx, []catalog.Gap{gap}, from)
}

// writeClickHouse gives ClickHouse a copy of the checkpoint, under the next sequence.
func (w *Watcher) writeClickHouse(ctx context.Context, next *checkpoint) error {
	// A time is used, so that processes which check at once do not choose the same number.
	sequence := max(next.Sequence+1, uint64(time.Now().UnixMicro()))
	copied := checkpointRow{Installation: next.Installation, Sequence: sequence}
	if !next.StoredThrough.IsZero() {
		copied.StoredThrough = row.TimeOf(next.StoredThrough)
	}
	if err := clickhouse.Insert(ctx, w.ClickHouse, checkpointsTable, []*checkpointRow{&copied}); err != nil {
		return fmt.Errorf("write the checkpoint to ClickHouse: %w", err)
	}
	next.Sequence = copied.Sequence
	return nil
}

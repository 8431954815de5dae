package deadletter

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

const concurrentCopies = 8

// unreplayable is the reason why a letter cannot be replayed as things stand.
type unreplayable string

func (u unreplayable) Error() string { return string(u) }

const errUndecodable unreplayable = "its record cannot be decoded, so it can only be discarded"

func missingObject(key, advice string) error {
	return unreplayable("the object " + key + " is missing: " + advice)
}

// Replay sends the chosen letters through the processor again, and closes them once Kafka has their pointers.
// A letter that fails again comes back under a new id.
func (q Queue) Replay(ctx context.Context, filter Filter) (Outcome, error) {
	outcome, err := q.resolve(ctx, filter, q.resend)
	if len(outcome.Resolved) > 0 {
		telemetry.Audit(ctx, q.Log, "replay dead letters", outcome.auditDetails(filter)...)
	}
	return outcome, err
}

// resend is the resolver of Replay.
func (q Queue) resend(ctx context.Context, entries []Entry) ([]string, error) {
	reasons := make([]string, len(entries))
	records := make([][]*kgo.Record, len(entries))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentCopies)
	for i, entry := range entries {
		group.Go(func() (err error) {
			records[i], err = q.replayRecords(groupCtx, entry)
			if reason, ok := errors.AsType[unreplayable](err); ok {
				reasons[i] = string(reason)
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return reasons, kafka.Send(q.Client, slices.Concat(records...)...)(ctx)
}

// replayRecords returns the records that try a letter again. If only some of its events are missing, it returns the
// records for the others together with an unreplayable error.
func (q Queue) replayRecords(ctx context.Context, entry Entry) ([]*kgo.Record, error) {
	var records []*kgo.Record
	pointers := slices.Clone(entry.Sources)
	for _, key := range entry.Records {
		value, err := q.readObject(ctx, key)
		if err != nil {
			return nil, err
		}
		var notice avro.Notice
		isNotice := entry.Topic == q.Kafka.Notices() && avro.Notices.Decode(value, &notice) == nil
		switch {
		case isNotice && notice.Action == avro.ActionCopy:
			// The span may have moved on, and the notice would bring back a superseded row.
			pointers = append(pointers, subjectOf(&notice))
		case isNotice:
			records = append(records, q.Kafka.NoticeRecord(&notice))
		default:
			origins, err := q.pointersBehind(ctx, entry.Topic, value)
			if err != nil {
				return nil, err
			}
			pointers = append(pointers, origins...)
		}
	}
	if len(pointers)+len(records) == 0 {
		return nil, errUndecodable
	}

	var missing error
	for sources := range slices.Chunk(pointers, sourcesPerRecord) {
		// The events are copied once more, because the letter's own copy is deleted as soon as the letter is closed.
		copies, isGone, err := copyEvents(ctx, q.Raw, raw.Events, sources)
		if err != nil {
			return nil, err
		}
		for i, pointer := range copies {
			if isGone[i] {
				missing = missingObject(pointer.Object, "restore it, or discard the letter")
				continue
			}
			// The row is absent because it was refused, so its absence must not count as a deletion.
			pointer.Rebuild = true
			records = append(records, q.Kafka.ForcedRecord(pointer))
		}
	}
	return records, missing
}

// pointersBehind returns the pointer that a kept record holds, or the pointers that led to the change that it holds.
// A change must not go back to its topic: its entity may have moved on, and it would bring back a superseded row.
func (q Queue) pointersBehind(ctx context.Context, topic string, value []byte) ([]avro.Pointer, error) {
	if topic == q.Kafka.Pointers() || topic == q.Kafka.Overflow() {
		var pointer avro.Pointer
		if avro.Pointers.Decode(value, &pointer) != nil {
			return nil, errUndecodable
		}
		return []avro.Pointer{pointer}, nil
	}
	var change avro.Change
	if avro.Changes.Decode(value, &change) != nil {
		return nil, errUndecodable
	}
	if change.Object == "" {
		return change.Origins, nil
	}
	value, err := q.readObject(ctx, change.Object)
	if err != nil {
		return nil, err
	}
	var whole avro.Change
	if avro.Changes.Decode(value, &whole) != nil {
		return nil, errUndecodable
	}
	return whole.Origins, nil
}

// subjectOf returns a pointer without events to the trace or observation that a notice is about.
func subjectOf(notice *avro.Notice) avro.Pointer {
	if notice.Type == "" {
		return avro.Pointer{ProjectID: notice.ProjectID, Kind: avro.KindTrace, EntityID: notice.TraceID, Staged: true}
	}
	return avro.Pointer{ProjectID: notice.ProjectID, Kind: avro.KindObservation, EntityID: notice.SpanID, Staged: true}
}

func (q Queue) readObject(ctx context.Context, key string) ([]byte, error) {
	data, err := q.Raw.Objects.Get(ctx, key, 0, -1)
	if errors.Is(err, objstore.ErrNotFound) || errors.Is(err, objstore.ErrInvalidKey) {
		return nil, missingObject(key, "restore it, or replay the project and discard the letter")
	}
	return data, err
}

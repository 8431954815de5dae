package deadletter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tracefold/tracefold/internal/pipeline/telemetry"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

const concurrentCopies = 8

// hopeless is why a letter cannot be replayed as things stand.
type hopeless string

func (h hopeless) Error() string { return string(h) }

const undecodable hopeless = "its record cannot be decoded, so it can only be discarded"

// Replay sends the chosen letters through the processor again, and closes them once Kafka has their pointers.
// One that fails again comes back under a new id.
func (q Queue) Replay(ctx context.Context, filter Filter) (Outcome, error) {
	outcome, err := q.resolve(ctx, filter, func(ctx context.Context, entries []Entry) ([]string, error) {
		reasons, records := make([]string, len(entries)), make([][]*kgo.Record, len(entries))
		group, copying := errgroup.WithContext(ctx)
		group.SetLimit(concurrentCopies)
		for i, e := range entries {
			group.Go(func() (err error) {
				records[i], err = q.prepare(copying, e)
				if reason, ok := errors.AsType[hopeless](err); ok {
					reasons[i], err = string(reason), nil
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		return reasons, kafka.Send(q.Client, slices.Concat(records...)...)(ctx)
	})
	if len(outcome.Resolved) > 0 {
		telemetry.Audit(ctx, q.Log, "replay dead letters", outcome.details(filter)...)
	}
	return outcome, err
}

// prepare returns the records that try a letter again. With a hopeless error, they cover the part that can be.
func (q Queue) prepare(ctx context.Context, e Entry) (records []*kgo.Record, err error) {
	pointers := slices.Clone(e.Sources)
	for _, key := range e.Records {
		value, err := q.get(ctx, key)
		if err != nil {
			return nil, err
		}
		var notice avro.Notice
		if e.Topic == q.Kafka.Notices() && avro.Notices.Decode(value, &notice) == nil && notice.Action != avro.ActionCopy {
			records = append(records, &kgo.Record{Topic: e.Topic, Partition: kafka.ByKey, Key: kafka.RecordKey(notice.ProjectID, notice.TraceID), Value: value})
			continue
		}
		behind, err := q.pointersBehind(ctx, e.Topic, value)
		if err != nil {
			return nil, err
		}
		pointers = append(pointers, behind...)
	}
	if len(pointers)+len(records) == 0 {
		return nil, undecodable
	}
	for chunk := range slices.Chunk(pointers, sourcesPerRecord) {
		// The letter's own copy is deleted long before the processor is sure to have read it.
		fresh, gone, failure := copyEvents(ctx, q.Raw, raw.Events, chunk)
		if failure != nil {
			return nil, failure
		}
		for i := range fresh {
			if gone[i] {
				err = hopeless(fmt.Sprintf("the object %s is missing: restore it, or discard the letter", fresh[i].Object))
				continue
			}
			// The row was refused, so its absence is no deletion.
			fresh[i].Rebuild = true
			records = append(records, q.Kafka.Names.ForcedRecord(fresh[i]))
		}
	}
	return records, err
}

// pointersBehind returns pointers that have a kept record made anew. A row or a request for a copy must not go back
// to its topic as it is: its entity may have moved on, and it would bring back a superseded row.
func (q Queue) pointersBehind(ctx context.Context, topic string, value []byte) ([]avro.Pointer, error) {
	switch topic {
	case q.Kafka.Pointers(), q.Kafka.Overflow():
		if p := new(avro.Pointer); avro.Pointers.Decode(value, p) == nil {
			return []avro.Pointer{*p}, nil
		}
	case q.Kafka.Notices():
		if notice := new(avro.Notice); avro.Notices.Decode(value, notice) == nil {
			return []avro.Pointer{subjectOf(notice)}, nil
		}
	default:
		var change avro.Change
		if avro.Changes.Decode(value, &change) != nil {
			break
		}
		if change.Object == "" {
			return change.Origins, nil
		}
		whole, err := q.get(ctx, change.Object)
		if err != nil {
			return nil, err
		}
		if change = (avro.Change{}); avro.Changes.Decode(whole, &change) == nil {
			return change.Origins, nil
		}
	}
	return nil, undecodable
}

// subjectOf returns a pointer without events to the trace or observation that a notice is about.
func subjectOf(n *avro.Notice) avro.Pointer {
	p := avro.Pointer{ProjectID: n.ProjectID, Kind: avro.KindObservation, EntityID: n.SpanID, Staged: true}
	if n.Type == "" {
		p.Kind, p.EntityID = avro.KindTrace, n.TraceID
	}
	return p
}

func (q Queue) get(ctx context.Context, key string) ([]byte, error) {
	data, err := q.Raw.Objects.Get(ctx, key, 0, -1)
	if errors.Is(err, objstore.ErrNotFound) || errors.Is(err, objstore.ErrInvalidKey) {
		return nil, hopeless(fmt.Sprintf("the object %s is missing: restore it, or replay the project and discard the letter", key))
	}
	return data, err
}

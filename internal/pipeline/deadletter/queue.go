package deadletter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/telemetry"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// ErrNotFound means that an id names no open letter.
var ErrNotFound = errors.New("there is no open dead letter")

// Queue is the operator's side of the dead letters. Any number of processes may use one at once.
type Queue struct {
	Kafka *kafka.Cluster
	// Client stays the caller's.
	Client *kgo.Client
	Raw    raw.Store
	Log    *slog.Logger
}

// Entry is an open letter.
type Entry struct {
	// ID is the offset of its first record in the dead-letter topic.
	ID    int64     `json:"id"`
	At    time.Time `json:"at"`
	Stage string    `json:"stage"`
	Cause string    `json:"cause"`
	// Topic, Partition, Offset and Item say what could not be stored.
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Item      int    `json:"item"`
	// ProjectID, Kind and EntityID are empty for a record that could not be decoded.
	ProjectID string `json:"projectId"`
	Kind      string `json:"kind"`
	EntityID  string `json:"entityId"`
	// Events counts those in Sources.
	Events int `json:"events"`
	// Sources point to the kept events, each once.
	Sources []avro.Pointer `json:"-"`
	// Records are the objects that hold kept records.
	Records []string `json:"records,omitempty"`

	origin origin
	last   int64
}

func newEntry(o origin, parts []part) Entry {
	first := parts[0]
	e := Entry{
		ID: first.offset, At: first.at, Stage: o.stage, Cause: first.Cause, Topic: o.topic, Partition: o.partition, Offset: o.offset, Item: o.item,
		origin: o, last: parts[len(parts)-1].offset,
	}
	for _, header := range first.headers {
		if field := map[string]*string{projectHeader: &e.ProjectID, kindHeader: &e.Kind, entityHeader: &e.EntityID}[header.Key]; field != nil {
			*field = string(header.Value)
		}
	}
	seen := map[raw.Delivery]bool{}
	for _, part := range parts {
		if part.Record != "" {
			e.Records = append(e.Records, part.Record)
		}
		for _, p := range part.Sources {
			if sending := raw.DeliveryOf(&p); !seen[sending] {
				seen[sending], e.Sources, e.Events = true, append(e.Sources, p), e.Events+p.Events
				e.ProjectID, e.Kind, e.EntityID = p.ProjectID, p.Kind, p.EntityID
			}
		}
	}
	return e
}

// Filter chooses the letters that fit all of its fields that are set. The zero Filter chooses every letter.
type Filter struct {
	IDs              []int64
	ProjectID, Stage string
}

// List returns the open letters that the filter chooses, oldest first. An id that is not open is ErrNotFound.
func (q Queue) List(ctx context.Context, filter Filter) ([]Entry, error) {
	var l ledger
	if err := l.read(ctx, q.Kafka, q.Client); err != nil {
		return nil, err
	}
	entries, named := l.entries(), map[int64]bool{}
	for _, id := range filter.IDs {
		if _, named[id] = slices.BinarySearchFunc(entries, id, func(e Entry, id int64) int { return int(e.ID - max(id, -1)) }); !named[id] {
			return nil, fmt.Errorf("%w with the id %d", ErrNotFound, id)
		}
	}
	return slices.DeleteFunc(entries, func(e Entry) bool {
		return (len(named) > 0 && !named[e.ID]) || (filter.ProjectID != "" && e.ProjectID != filter.ProjectID) || (filter.Stage != "" && e.Stage != filter.Stage)
	}), nil
}

// Outcome is what became of the chosen letters.
type Outcome struct {
	// Resolved are the ids of those that are closed now.
	Resolved []int64 `json:"resolved"`
	// Left are those that could not be replayed, and stay open.
	Left []Left `json:"left"`
}

func (o Outcome) details(filter Filter) []any {
	return []any{"letters", len(o.Resolved), "first", o.Resolved[0], "last", o.Resolved[len(o.Resolved)-1], "project", filter.ProjectID, "stage", filter.Stage}
}

// Left is a letter that stays open.
type Left struct {
	ID     int64  `json:"id"`
	Reason string `json:"reason"`
}

// Discard closes the chosen letters for good, and deletes the copies of their events.
func (q Queue) Discard(ctx context.Context, filter Filter) (Outcome, error) {
	outcome, err := q.resolve(ctx, filter, func(_ context.Context, entries []Entry) ([]string, error) { return make([]string, len(entries)), nil })
	if len(outcome.Resolved) > 0 {
		telemetry.AuditLoss(ctx, q.Log, "discard dead letters", outcome.details(filter)...)
	}
	return outcome, err
}

// resolveAtOnce bounds what is in hand, and what is done twice after an interruption.
const resolveAtOnce = 200

// resolve closes each chosen letter for which handle gives no reason to leave it open.
func (q Queue) resolve(ctx context.Context, filter Filter, handle func(context.Context, []Entry) (reasons []string, err error)) (Outcome, error) {
	outcome := Outcome{Resolved: []int64{}, Left: []Left{}}
	entries, err := q.List(ctx, filter)
	if err != nil {
		return outcome, err
	}
	for chunk := range slices.Chunk(entries, resolveAtOnce) {
		reasons, err := handle(ctx, chunk)
		if err != nil {
			return outcome, err
		}
		var ids []int64
		var resolutions []*kgo.Record
		for i, e := range chunk {
			if reasons[i] != "" {
				outcome.Left = append(outcome.Left, Left{e.ID, reasons[i]})
				continue
			}
			ids, resolutions = append(ids, e.ID), append(resolutions, &kgo.Record{Topic: q.Kafka.DeadLetters(), Key: e.origin.resolution(e.last)})
		}
		if err := kafka.Send(q.Client, resolutions...)(ctx); err != nil {
			return outcome, err
		}
		outcome.Resolved = append(outcome.Resolved, ids...)
	}
	return outcome, q.tidy(ctx)
}

// tidy deletes the copies of all resolved letters and only then their records, so that it also finishes the work of
// one that was interrupted.
func (q Queue) tidy(ctx context.Context) error {
	var l ledger
	if err := l.read(ctx, q.Kafka, q.Client); err != nil {
		return err
	}
	var copies []string
	for _, part := range l.resolved {
		copies = append(copies, part.Record)
		for _, p := range part.Sources {
			copies = append(copies, p.Object)
		}
	}
	copies = slices.DeleteFunc(slices.Compact(copies), func(key string) bool { return !strings.HasPrefix(key, q.Raw.Folder(raw.Dead)) })
	if err := q.Raw.Objects.Delete(ctx, copies...); err != nil {
		return fmt.Errorf("delete the copies of resolved dead letters: %w", err)
	}
	if l.cut() <= l.start {
		return nil
	}
	cuts := kadm.Offsets{}
	cuts.AddOffset(q.Kafka.DeadLetters(), 0, l.cut(), -1)
	// The commit tells this cut from a loss.
	if err := kadm.NewClient(q.Client).CommitAllOffsets(ctx, q.Kafka.Resolution().Group, cuts); err != nil {
		return fmt.Errorf("commit the resolved dead letters: %w", err)
	}
	answers, err := kadm.NewClient(q.Client).DeleteRecords(ctx, cuts)
	if err = errors.Join(err, answers.Error()); err != nil {
		return fmt.Errorf("delete resolved dead letters: %w", err)
	}
	return nil
}

package deadletter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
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

// Filter chooses the letters that fit all of its fields that are set. The zero Filter chooses every letter.
type Filter struct {
	IDs              []int64
	ProjectID, Stage string
}

// choose returns the entries that fit the filter, in their order.
func (f Filter) choose(entries []Entry) ([]Entry, error) {
	isOpen := map[int64]bool{}
	for _, entry := range entries {
		isOpen[entry.ID] = true
	}
	isNamed := map[int64]bool{}
	for _, id := range f.IDs {
		if !isOpen[id] {
			return nil, fmt.Errorf("%w with the id %d", ErrNotFound, id)
		}
		isNamed[id] = true
	}
	return slices.DeleteFunc(entries, func(entry Entry) bool {
		return (len(f.IDs) > 0 && !isNamed[entry.ID]) ||
			(f.ProjectID != "" && entry.ProjectID != f.ProjectID) ||
			(f.Stage != "" && entry.Stage != f.Stage)
	}), nil
}

// List returns the open letters that the filter chooses, oldest first. An id that is not open is ErrNotFound.
func (q Queue) List(ctx context.Context, filter Filter) ([]Entry, error) {
	var letters ledger
	if err := letters.read(ctx, q.Kafka, q.Client); err != nil {
		return nil, err
	}
	return filter.choose(letters.entries())
}

// Outcome is what became of the chosen letters.
type Outcome struct {
	// Resolved are the ids of the letters that are closed now.
	Resolved []int64 `json:"resolved"`
	// Left are the letters that could not be replayed, and stay open.
	Left []Left `json:"left"`
}

// Left is a letter that stays open.
type Left struct {
	ID     int64  `json:"id"`
	Reason string `json:"reason"`
}

// auditDetails describes an outcome that has resolved at least one letter.
func (o Outcome) auditDetails(filter Filter) []any {
	return []any{
		"letters", len(o.Resolved), "first", o.Resolved[0], "last", o.Resolved[len(o.Resolved)-1],
		"project", filter.ProjectID, "stage", filter.Stage,
	}
}

// Discard closes the chosen letters for good, and deletes the copies of their events.
func (q Queue) Discard(ctx context.Context, filter Filter) (Outcome, error) {
	outcome, err := q.resolve(ctx, filter, closeAll)
	if len(outcome.Resolved) > 0 {
		telemetry.AuditLoss(ctx, q.Log, "discard dead letters", outcome.auditDetails(filter)...)
	}
	return outcome, err
}

// Erase is Discard for letters about data that has been deleted. No operator has acted and nothing is lost, so it
// writes nothing to the audit log.
func (q Queue) Erase(ctx context.Context, ids []int64) error {
	// A filter without ids would choose every letter.
	if len(ids) == 0 {
		return nil
	}
	outcome, err := q.resolve(ctx, Filter{IDs: ids}, closeAll)
	if len(outcome.Resolved) > 0 {
		q.Log.Info("erased the dead letters of deleted data", "letters", len(outcome.Resolved))
	}
	return err
}

func closeAll(_ context.Context, entries []Entry) ([]string, error) {
	return make([]string, len(entries)), nil
}

// resolveAtOnce bounds the letters that are in memory, and the work that is done twice after an interruption.
const resolveAtOnce = 200

// resolver acts on letters before they are closed. It returns a reason for each letter that must stay open, and ""
// for each other.
type resolver func(context.Context, []Entry) (reasons []string, err error)

// resolve hands the chosen letters to act, and closes them.
func (q Queue) resolve(ctx context.Context, filter Filter, act resolver) (Outcome, error) {
	outcome := Outcome{Resolved: []int64{}, Left: []Left{}}
	chosen, err := q.List(ctx, filter)
	if err != nil {
		return outcome, err
	}
	for entries := range slices.Chunk(chosen, resolveAtOnce) {
		reasons, err := act(ctx, entries)
		if err != nil {
			return outcome, err
		}
		var ids []int64
		var resolutions []*kgo.Record
		for i, entry := range entries {
			if reasons[i] != "" {
				outcome.Left = append(outcome.Left, Left{ID: entry.ID, Reason: reasons[i]})
				continue
			}
			ids = append(ids, entry.ID)
			key := entry.origin.resolution(entry.lastOffset)
			resolutions = append(resolutions, &kgo.Record{Topic: q.Kafka.DeadLetters(), Key: key})
		}
		if err := kafka.Send(q.Client, resolutions...)(ctx); err != nil {
			return outcome, err
		}
		outcome.Resolved = append(outcome.Resolved, ids...)
	}
	return outcome, q.deleteResolved(ctx)
}

// deleteResolved deletes the copies of all resolved letters, and only then their records. So if it is interrupted,
// the next call finishes its work.
func (q Queue) deleteResolved(ctx context.Context) error {
	var letters ledger
	if err := letters.read(ctx, q.Kafka, q.Client); err != nil {
		return err
	}
	var copies []string
	for _, record := range letters.resolved {
		copies = append(copies, record.objects()...)
	}
	// A source that could not be copied still names its raw object, which is not ours to delete.
	copies = slices.DeleteFunc(slices.Compact(copies), func(key string) bool {
		return !strings.HasPrefix(key, q.Raw.Folder(raw.Dead))
	})
	if err := q.Raw.Objects.Delete(ctx, copies...); err != nil {
		return fmt.Errorf("delete the copies of resolved dead letters: %w", err)
	}
	if letters.firstNeeded() <= letters.start {
		return nil
	}
	newStart := kadm.Offsets{}
	newStart.AddOffset(q.Kafka.DeadLetters(), 0, letters.firstNeeded(), -1)
	admin := kadm.NewClient(q.Client)
	// Without this commit, the deleted records would be reported as lost.
	if err := admin.CommitAllOffsets(ctx, q.Kafka.Resolution().Group, newStart); err != nil {
		return fmt.Errorf("commit the resolved dead letters: %w", err)
	}
	responses, err := admin.DeleteRecords(ctx, newStart)
	if err := errors.Join(err, responses.Error()); err != nil {
		return fmt.Errorf("delete resolved dead letters: %w", err)
	}
	return nil
}

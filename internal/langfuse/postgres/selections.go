package postgres

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

// "Select all, delete" is recorded in audit_logs without the ids that it takes. Those are learnt from the DELETE
// statements that ClickHouse lists (statements.go) or else, for traces, from the rows that have gone (gone.go).

// selectionDeletions selects the entries of audit_logs that delete a selection of traces or of scores.
const selectionDeletions = `resource_type = 'batchAction' AND action = 'delete'
	AND (resource_id LIKE '%-trace-delete' OR resource_id LIKE '%-score-delete')`

const (
	// workerTime is how long Langfuse's worker is taken to need for a deletion whose end it does not record.
	workerTime = time.Hour
	// fileSearchTime lets Langfuse's worker find its raw files through the rows that it is deleting at the same time.
	fileSearchTime = 10 * time.Second
)

// selection is a deletion of all that a filter matches, while it is being followed.
type selection struct {
	// A project's selections of one kind share their ResourceID.
	auditEntry
	// since is the time of the first of the selections that are followed together.
	since time.Time
	// statements holds the names of Langfuse's statements that have been passed on.
	// named holds the ids that those statements have deleted since the entry.
	statements map[string]bool
	named      map[string]bool
}

func (s *selection) ofTraces() bool { return strings.HasSuffix(s.ResourceID, "-trace-delete") }

// batchAction is a row of batch_actions. Langfuse keeps one for the last selection of traces in each project.
type batchAction struct {
	Finished   bool
	FinishedAt time.Time
	// Deleted counts the traces.
	Deleted int
}

func (f *Follower) followSelections(ctx context.Context) error {
	err := f.selectionLog.read(ctx, f.Pool, func(entries []auditEntry) error {
		for _, entry := range entries {
			f.addSelection(entry)
		}
		return nil
	})
	var open []*selection
	for _, s := range f.selections {
		over, failure := f.followSelection(ctx, s)
		if !over || failure != nil {
			open = append(open, s)
		}
		err = errors.Join(err, failure)
	}
	f.selections = open
	return err
}

func (f *Follower) addSelection(entry auditEntry) {
	for _, s := range f.selections {
		if s.ResourceID == entry.ResourceID && entry.At.Sub(s.At) < workerTime {
			s.auditEntry = entry
			s.named = map[string]bool{}
			return
		}
	}
	f.selections = append(f.selections,
		&selection{auditEntry: entry, since: entry.At, statements: map[string]bool{}, named: map[string]bool{}})
}

// followSelection passes on what a selection has deleted so far, and reports whether it is over.
func (f *Follower) followSelection(ctx context.Context, s *selection) (over bool, err error) {
	if !s.ofTraces() {
		return f.followScoreSelection(ctx, s)
	}
	actions, err := collect[batchAction](ctx, f.Pool, `
		SELECT status NOT IN ('QUEUED', 'PROCESSING'), coalesce(finished_at, updated_at), coalesce(processed_count, 0)
		FROM batch_actions WHERE id = $1 AND coalesce((config->>'cutoffCreatedAt')::timestamptz <= $2, true)`,
		s.ResourceID, s.At)
	if err != nil {
		return false, err
	}
	// Without its row, as when a later selection has taken that, only the statements tell.
	until := s.At.Add(workerTime)
	if len(actions) > 0 {
		until = time.Now()
		if actions[0].Finished {
			until = actions[0].FinishedAt
		}
	}
	_, err = f.readStatements(ctx, s, until, func(ids []string, at time.Time) error {
		deletedAt := make(map[deletion.Trace]time.Time, len(ids))
		for _, id := range ids {
			deletedAt[deletion.Trace{ProjectID: s.ProjectID, ID: id}] = at
		}
		return f.deleteTraces(ctx, deletedAt, fileSearchTime)
	})
	switch {
	case err != nil:
		return false, err
	case len(actions) == 0:
		return time.Now().After(until), nil
	case !actions[0].Finished:
		return false, nil
	default:
		return true, f.deleteGoneTraces(ctx, s, actions[0])
	}
}

// followScoreSelection has only the statements to go by. Langfuse does not record how many scores it has deleted,
// so those that have gone cannot be told from a loss.
func (f *Follower) followScoreSelection(ctx context.Context, s *selection) (over bool, err error) {
	until := s.At.Add(workerTime)
	readable, err := f.readStatements(ctx, s, until, func(ids []string, at time.Time) error {
		return f.deleteScores(ctx, s.ProjectID, ids, at)
	})
	if err == nil && !readable {
		f.Monitor.Log.Warn("scores that a filter has deleted in Langfuse cannot be erased; run `tracefold doctor`",
			"project", s.ProjectID)
	}
	return !readable || time.Now().After(until), err
}

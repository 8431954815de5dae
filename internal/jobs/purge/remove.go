package purge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

const (
	// hitsPerDelete keeps the text of a delete within the 256 KiB that a server takes by default.
	hitsPerDelete = 3000
	// maxPasses ends a removal or an erasure that keeps finding rows, so that it is shown as failing.
	maxPasses = 10
	// firstDeleteTimeout is how long a delete may take before its requests are set aside, and given more time.
	firstDeleteTimeout = 30 * time.Second
)

var (
	// rowKinds are the kinds of target whose rows are deleted.
	rowKinds = []string{avro.KindTrace, avro.KindObservation, avro.KindScore, deletion.KindRunItem}
	// allKinds adds the kinds that only lead to those.
	allKinds = append([]string{avro.KindUser, deletion.KindSession}, rowKinds...)
	// tablesWithUsers are those in which a user's traces are found.
	tablesWithUsers = []string{row.Traces, row.EventsFull, row.EventsCore}
)

// removeAll removes all that readers can see of the requests' targets: rows, summaries, media and dead letters.
// It returns once a search finds no row.
func (r *round) removeAll(ctx context.Context) error {
	if err := r.removeProjects(ctx); err != nil {
		return err
	}
	if err := r.matchMarkers(ctx); err != nil {
		return err
	}
	if err := r.RecordCuts(ctx, r.cuts()); err != nil {
		return err
	}
	if err := r.matchExpiredMembers(ctx); err != nil {
		return err
	}
	if err := r.saveAndMark(ctx); err != nil {
		return err
	}
	// The rows of expired traces say whether their media go, so this comes first. A failure must not keep the rows.
	mediaErr := r.unlinkExpiredMedia(ctx)
	if err := r.removeRows(ctx); err != nil {
		return err
	}
	// A dead letter may be all that ties a stored trace to its user.
	before := r.targetCount()
	lettersErr := r.discardLetters(ctx)
	if r.targetCount() > before {
		if err := r.removeRows(ctx); err != nil {
			return err
		}
	}
	mediaErr = errors.Join(mediaErr, r.unlinkTraces(ctx, r.ownersOf(avro.KindTrace).keys()))
	if err := errors.Join(mediaErr, lettersErr); err != nil {
		return err
	}
	// A higher checkpoint reveals a later restore of a backup that still has the rows.
	return r.Commit(ctx)
}

// removeProjects takes deleted projects out of the catalog, in case their senders were interrupted.
func (r *round) removeProjects(ctx context.Context) error {
	for _, t := range r.tasks {
		project := t.target(avro.KindProject, "")
		if project == nil || project.Through != deletion.Forever {
			continue
		}
		if err := r.RemoveProject(ctx, t.ProjectID); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) removeRows(ctx context.Context) error {
	for range maxPasses {
		if err := r.matchAll(ctx); err != nil {
			return err
		}
		targets := r.ownersOf(append([]string{avro.KindProject}, rowKinds...)...)
		removed, err := r.removeFromAll(ctx, targets)
		for _, hit := range removed {
			for _, t := range targets.covering(hit.Key, hit.Created) {
				t.countRemoved(hit)
			}
		}
		if err != nil || len(removed) == 0 {
			return err
		}
	}
	return errors.New("deleted rows keep coming back: does another program write them?")
}

// removeFromAll removes the summaries first. Only a row leads from a trace to the summary of its score, so another
// request for that trace would not find a summary that had outlasted its row.
//
// For the same reason, the rows that name a user go only once the user's other rows have gone. A former leader may
// overwrite the request with a copy that lacks the user's traces, and those must then be found again.
func (r *round) removeFromAll(ctx context.Context, targets owners) ([]Hit, error) {
	summaries, summariesErr := r.removeFrom(ctx, row.Summaries, targets)
	deletesUsers := len(r.ownersOf(avro.KindUser)) > 0
	var first, last []string
	for _, t := range tables {
		switch {
		case t.name == row.Summaries:
		case deletesUsers && slices.Contains(tablesWithUsers, t.name):
			last = append(last, t.name)
		default:
			first = append(first, t.name)
		}
	}
	removed, err := r.removeFromEach(ctx, first, targets)
	removed = append(removed, summaries...)
	if err = errors.Join(summariesErr, err); err != nil {
		return removed, err
	}
	withUsers, err := r.removeFromEach(ctx, last, targets)
	return append(removed, withUsers...), err
}

// removeFromEach serves tables side by side, so that one which is slow or refuses deletes keeps no rows in the others.
func (r *round) removeFromEach(ctx context.Context, names []string, targets owners) ([]Hit, error) {
	byTable, err := mapInParallel(names, func(name string) ([]Hit, error) { return r.removeFrom(ctx, name, targets) })
	return slices.Concat(byTable...), err
}

// removeFrom returns what it has deleted. It searches first, because even a delete of nothing costs a mutation.
func (r *round) removeFrom(ctx context.Context, table string, targets owners) (removed []Hit, err error) {
	hits, err := r.search(ctx, table, targets, false)
	if err != nil {
		return nil, err
	}
	for some := range slices.Chunk(hits, hitsPerDelete) {
		err := r.announce(ctx, table, func(f PlacesFunc) error { return r.Tables.Places(ctx, table, some, f) })
		if err != nil {
			return removed, err
		}
		err = r.runDelete(ctx, table, func(ctx context.Context) error { return r.Tables.Delete(ctx, table, some) })
		if err != nil {
			return removed, err
		}
		removed = append(removed, some...)
	}

	cuts := r.cuts()
	expired, err := r.Tables.SearchExpired(ctx, table, cuts, false)
	if err != nil || len(expired) == 0 {
		return removed, err
	}
	needed := map[string]row.Time{}
	for _, hit := range expired {
		needed[hit.Key.ProjectID] = cuts[hit.Key.ProjectID]
	}
	// A cut may have moved since the round began, and the feed takes only the recorded ones for final.
	if err := r.RecordCuts(ctx, needed); err != nil {
		return removed, err
	}
	err = r.announce(ctx, table, func(f PlacesFunc) error { return r.Tables.ExpiredPlaces(ctx, table, needed, f) })
	if err != nil {
		return removed, err
	}
	err = r.runDelete(ctx, table, func(ctx context.Context) error { return r.Tables.DeleteExpired(ctx, table, needed) })
	if err != nil {
		return removed, err
	}
	return append(removed, expired...), nil
}

// search returns the rows of a table that the targets delete. It leaves out those that were created afterwards.
func (r *round) search(ctx context.Context, table string, targets owners, hidden bool) ([]Hit, error) {
	hits, err := r.Tables.Search(ctx, table, targets.keys(), hidden)
	stays := func(hit Hit) bool { return len(targets.covering(hit.Key, hit.Created)) == 0 }
	return slices.DeleteFunc(hits, stays), err
}

// runDelete limits the time of a first attempt, because new requests wait behind it.
// The server goes on with a mutation that nobody waits for.
func (r *round) runDelete(ctx context.Context, table string, run func(context.Context) error) error {
	if !r.retrying {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, firstDeleteTimeout)
		defer cancel()
	}
	if err := run(ctx); err != nil {
		return fmt.Errorf("delete from %s: %w", table, err)
	}
	return nil
}

// countRemoved also drops the request's barrier, because a stage that has passed it may have copied these rows.
func (t *task) countRemoved(hit Hit) {
	t.target(hit.Key.Kind, hit.Key.ID).Found = true
	t.barrier = nil
	// A member of a deleted trace is found twice, and counted with its trace.
	if t.target(avro.KindTrace, hit.TraceID) == nil {
		t.Rows += hit.Rows
	}
}

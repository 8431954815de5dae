package postgres

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	pendingPage = 1000
	// scanInterval is how often the whole table is read, in case an id does not tell when its row was made.
	scanInterval = time.Hour
	// longestWait is how long Langfuse's worker is given to carry out a deletion.
	longestWait = 24 * time.Hour
)

// pendingDeletion is a row of pending_deletions. Done says that Langfuse's worker has carried it out.
type pendingDeletion struct {
	ID, ProjectID, TraceID string
	Done                   bool
	CreatedAt              time.Time
}

// isDue reports whether we may remove the trace's rows. Langfuse's worker finds its own raw files through them.
func (d pendingDeletion) isDue() bool { return d.Done || time.Since(d.CreatedAt) > longestWait }

// pendingTail reads each row of pending_deletions once it is due.
//
// The table is never emptied and has no index by time. But its ids are cuids, "c" and the time in base 36 and more,
// so the primary key finds the new rows.
type pendingTail struct {
	// horizon is the time of the oldest row of interest, and since that of the oldest which may be new.
	horizon, since time.Time
	scanned        time.Time
	// handled holds the time of each row from since on that has been passed on.
	handled map[string]time.Time
	// waiting holds the ids of rows that were not due, in the order in which they are asked for again.
	waiting   []string
	isWaiting map[string]bool
}

const selectPending = `SELECT id, project_id, object_id, is_deleted, created_at FROM pending_deletions
	WHERE object = 'trace' AND `

// firstCUID returns the lowest cuid that is made at a time.
func firstCUID(at time.Time) string { return "c" + strconv.FormatInt(at.UnixMilli(), 36) }

// read passes the rows that have become due to handle, a page at a time. After a failure some are passed again.
func (t *pendingTail) read(ctx context.Context, pool *pgxpool.Pool, handle func([]pendingDeletion) error) error {
	if t.handled == nil {
		t.handled = map[string]time.Time{}
		t.isWaiting = map[string]bool{}
	}
	began := time.Now()
	if err := t.readWaiting(ctx, pool, handle); err != nil {
		return err
	}
	if began.Sub(t.scanned) > scanInterval {
		if err := t.scan(ctx, pool, handle); err != nil {
			return err
		}
		t.scanned = began
		t.horizon = began.Add(-commitLag)
	} else if err := t.readNew(ctx, pool, handle); err != nil {
		return err
	}
	t.since = began.Add(-commitLag)
	maps.DeleteFunc(t.handled, func(_ string, at time.Time) bool { return at.Before(t.since) })
	return nil
}

// scan reads the whole table for the rows since the last scan.
func (t *pendingTail) scan(ctx context.Context, pool *pgxpool.Pool, handle func([]pendingDeletion) error) error {
	return t.readPages(ctx, pool, handle, "", "created_at >= $3", t.horizon.UTC())
}

// readNew reads all ids but the cuids that are older than since.
func (t *pendingTail) readNew(ctx context.Context, pool *pgxpool.Pool, handle func([]pendingDeletion) error) error {
	if err := t.readPages(ctx, pool, handle, "", "created_at >= $3 AND id < 'c'", t.since.UTC()); err != nil {
		return err
	}
	return t.readPages(ctx, pool, handle, firstCUID(t.since), "created_at >= $3", t.since.UTC())
}

func (t *pendingTail) readPages(ctx context.Context, pool *pgxpool.Pool, handle func([]pendingDeletion) error,
	afterID, condition string, since time.Time,
) error {
	for {
		page, err := collectWithin[pendingDeletion](ctx, scanTimeout, pool,
			selectPending+"id > $1 AND "+condition+" ORDER BY id LIMIT $2",
			afterID, pendingPage, since)
		if err != nil {
			return err
		}
		if err := t.pass(page, handle); err != nil || len(page) < pendingPage {
			return err
		}
		afterID = page[len(page)-1].ID
	}
}

// readWaiting asks for one page of the waiting rows, so that a long queue in Langfuse makes no poll slower.
func (t *pendingTail) readWaiting(ctx context.Context, pool *pgxpool.Pool, handle func([]pendingDeletion) error) error {
	ids := slices.Clone(t.waiting[:min(len(t.waiting), pendingPage)])
	if len(ids) == 0 {
		return nil
	}
	page, err := collect[pendingDeletion](ctx, pool, selectPending+"id = ANY($1)", ids)
	if err != nil {
		return err
	}
	if err := t.pass(page, handle); err != nil {
		return err
	}
	t.waiting = t.waiting[len(ids):]
	for _, id := range ids {
		delete(t.isWaiting, id)
	}
	for _, d := range page {
		t.waitFor(d)
	}
	return nil
}

func (t *pendingTail) waitFor(d pendingDeletion) {
	if _, handled := t.handled[d.ID]; !handled && !d.isDue() && !t.isWaiting[d.ID] {
		t.waiting = append(t.waiting, d.ID)
		t.isWaiting[d.ID] = true
	}
}

// pass hands on the rows of a page that are due, and waits for the others.
func (t *pendingTail) pass(page []pendingDeletion, handle func([]pendingDeletion) error) error {
	var due []pendingDeletion
	for _, d := range page {
		t.waitFor(d)
		if _, handled := t.handled[d.ID]; !handled && d.isDue() && isID(d.TraceID) {
			due = append(due, d)
		}
	}
	if len(due) == 0 {
		return nil
	}
	if err := handle(due); err != nil {
		return err
	}
	for _, d := range due {
		if time.Since(d.CreatedAt) < 2*commitLag {
			t.handled[d.ID] = d.CreatedAt
		}
	}
	return nil
}

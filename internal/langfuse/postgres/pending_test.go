//go:build !quick

package postgres

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tracefold/tracefold/testenv"
)

// pendingTable is a pending_deletions with a tail that has read it once.
type pendingTable struct {
	testing.TB
	db      *testenv.LangfuseDatabase
	project string
	tail    pendingTail
}

// newPendingTable fills the table with deletions that were carried out a month ago.
func newPendingTable(t testing.TB, old int) *pendingTable {
	db := testenv.Postgres(t).Database(t)
	p := &pendingTable{t, db, db.NewProject(t).ID, pendingTail{horizon: time.Now().Add(-7 * 24 * time.Hour)}}
	then := time.Now().Add(-30 * 24 * time.Hour)
	db.Exec(t, `INSERT INTO pending_deletions (id, project_id, object, object_id, is_deleted, created_at)
		SELECT $1 || lpad(n::text, 16, '0'), $2, 'trace', lpad(n::text, 32, '0'), true, $3
		FROM generate_series(1, $4) AS n`,
		firstCUID(then), p.project, then.UTC(), old)
	db.Exec(t, "ANALYZE pending_deletions")
	p.want()
	return p
}

func (p *pendingTable) add(id, trace string, done bool, age time.Duration) {
	p.db.Exec(p,
		`INSERT INTO pending_deletions (id, project_id, object, object_id, is_deleted, created_at)
		VALUES ($1, $2, 'trace', $3, $4, $5)`,
		id, p.project, trace, done, time.Now().Add(-age).UTC())
}

func (p *pendingTable) want(traces ...string) {
	p.Helper()
	var got []string
	err := p.tail.read(p.Context(), p.db.Pool, func(page []pendingDeletion) error {
		for _, d := range page {
			got = append(got, d.TraceID)
		}
		return nil
	})
	if slices.Sort(got); err != nil || !slices.Equal(got, traces) {
		p.Errorf("got %q and %v, want %q", got, err, traces)
	}
}

func TestEachPendingDeletionIsPassedOnOnceLangfuseIsDone(t *testing.T) {
	p := newPendingTable(t, 2*pendingPage)
	cuid := func(n int) string { return fmt.Sprint(firstCUID(time.Now()), n) }
	p.add(cuid(1), "done", true, 0)
	p.add(cuid(2), "queued", false, 0)
	p.add("0-no-cuid", "other id", true, 0)
	failure := errors.New("ClickHouse is away")
	fail := func([]pendingDeletion) error { return failure }
	if err := p.tail.read(t.Context(), p.db.Pool, fail); !errors.Is(err, failure) {
		t.Errorf("a failure gives %v", err)
	}
	p.want("done", "other id")
	p.want()

	// By the time that the worker gets to it, the row is no longer among the new ones.
	p.db.Exec(t,
		`UPDATE pending_deletions SET is_deleted = true, created_at = created_at - interval '1 hour'
		WHERE object_id = 'queued'`)
	p.want("queued")
	p.want()

	// A process that starts finds what was missed, and what Langfuse has given up on.
	p.add("c0-old", "stuck", false, 2*longestWait)
	p.tail = pendingTail{horizon: time.Now().Add(-7 * 24 * time.Hour)}
	p.want("done", "other id", "queued", "stuck")
}

func BenchmarkPollAMillionPendingDeletions(b *testing.B) {
	p := newPendingTable(b, 1_000_000)
	b.Run("poll", func(b *testing.B) {
		for b.Loop() {
			p.want()
		}
	})
	b.Run("hourly scan", func(b *testing.B) {
		for b.Loop() {
			p.tail.scanned = time.Time{}
			p.want()
		}
	})
}

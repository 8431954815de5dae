//go:build !quick

package purge

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

func TestASessionIsNotTakenForOneUsersOwnWhileAGapIsOpen(t *testing.T) {
	f := newFixture(t)
	// ClickHouse has lost bob's trace, and nobody has noticed yet.
	f.insertTraces(trace{project: "p", id: "anns", user: "ann", session: "shared"})
	f.insertScore(row.Score{ID: "of-shared", SessionID: new("shared")})
	var recovered atomic.Bool
	f.FindGaps = func(ctx context.Context) error {
		gap := catalog.Gap{ID: "lost", Cause: catalog.GapRestored}
		if recovered.Load() {
			gap.ClosedAt = time.Now()
		}
		return f.Catalog.Gaps.Put(ctx, gap.ID, gap)
	}
	id := must(f.DeleteUsers(t.Context(), "p", "ann"))
	f.start()
	waiting := f.awaitState("p", id, deletion.StateFailing)
	if waiting.RemovedAt == nil || !strings.Contains(waiting.Error, "tracefold recover") {
		t.Errorf("the deletion reports %+v", waiting)
	}
	f.want(allTraces, "")

	f.insertTraces(trace{project: "p", id: "bobs", user: "bob", session: "shared"})
	recovered.Store(true)
	f.awaitState("p", id, deletion.StateChecked)
	f.want("SELECT id FROM scores", "of-shared")
}

//go:build !quick

package postgres

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/testenv"
)

func TestFlagsLoseNoEditWhenTheirCacheIsFull(t *testing.T) {
	db := testenv.Postgres(t).Database(t)
	flags := NewFlags(db.Pool)
	flags.maxBytes = 5 * (cachedTraceOverhead + 10)
	traces := []deletion.Trace{{ProjectID: "p", ID: "never\x00edited"}}
	for i := range 30 {
		traces = append(traces, deletion.Trace{ProjectID: "p", ID: fmt.Sprint(i)})
	}
	random := rand.New(rand.NewPCG(1, 2))
	want := map[deletion.Trace]entity.FlagEdits{}
	at := time.Now().UTC().Truncate(time.Second)
	for range 200 {
		trace := traces[1+random.IntN(len(traces)-1)]
		at = at.Add(time.Millisecond)
		edit := entity.FlagEdit{Value: random.IntN(2) == 0, At: row.TimeOf(at)}
		edits := want[trace]
		action := []string{"publish", "bookmark"}[random.IntN(2)]
		if action == "publish" {
			edits.Public = edit
		} else {
			edits.Bookmarked = edit
		}
		want[trace] = edits
		db.Exec(t, `INSERT INTO audit_logs (project_id, resource_type, resource_id, action, "after", created_at)
			VALUES ('p', 'trace', $1, $2, $3, $4)`, trace.ID, action, fmt.Sprint(edit.Value), at)

		first := random.IntN(len(traces) - 3)
		wanted := traces[first : first+4]
		got, err := flags.Of(t.Context(), wanted)
		for _, trace := range wanted {
			if err != nil || got[trace] != want[trace] {
				t.Fatalf("%q has %+v and %v, want %+v", trace.ID, got[trace], err, want[trace])
			}
		}
		if len(flags.cache) > 5 {
			t.Fatalf("the cache holds %d traces", len(flags.cache))
		}
	}

	// A long history is read in pages, also where many entries share one time.
	db.Exec(t, `INSERT INTO audit_logs (project_id, resource_type, resource_id, action, created_at)
		SELECT 'q', 'trace', n::text, 'old', timestamp '2020-01-01' + n / 7000 * interval '1 second'
		FROM generate_series(1, $1::int) n`, 2*auditPage+1)
	tail := auditTail{condition: "action = 'old'"}
	passed := 0
	for range 2 {
		err := tail.read(t.Context(), db.Pool, func(page []auditEntry) error {
			passed += len(page)
			return nil
		})
		if err != nil || passed != 2*auditPage+1 || len(tail.seen) > 0 {
			t.Errorf("%d entries were passed on and %d are remembered, with %v", passed, len(tail.seen), err)
		}
	}
}

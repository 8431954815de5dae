//go:build !quick

package propagation_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/eventrow"
	"github.com/tracefold/tracefold/propagation"
	"github.com/tracefold/tracefold/propagation/backfill"
	"github.com/tracefold/tracefold/testenv"
)

// fill gives every field a random value, so that a column which is added later is covered too.
func fill(random *rand.Rand, value reflect.Value) {
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			fill(random, value.Field(i))
		}
	case reflect.Pointer:
		if random.IntN(3) > 0 {
			value.Set(reflect.New(value.Type().Elem()))
			fill(random, value.Elem())
		}
	case reflect.Slice:
		for i := range random.IntN(3) {
			value.Set(reflect.Append(value, reflect.Zero(value.Type().Elem())))
			fill(random, value.Index(i))
		}
	case reflect.String:
		value.SetString([]string{"", "resourceAttributes", "é", fmt.Sprint(random.Uint32())}[random.IntN(4)])
	case reflect.Bool:
		value.SetBool(random.IntN(2) == 0)
	case reflect.Int64:
		// This is a time in whole milliseconds, or an amount of money.
		value.SetInt(1_700_000_000_000_000 + 1000*random.Int64N(1_000_000))
	default:
		value.SetUint(random.Uint64N(100))
	}
}

// history is traces and observations whose fields lie on both sides of each limit on inheritance.
type history struct {
	traces       map[string]*row.Trace
	observations []*row.Observation
}

func newHistory(project string) history {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(size int) *string { return new(strings.Repeat("x", size)) }
	h := history{traces: map[string]*row.Trace{}}
	for i := range 60 {
		trace := new(row.Trace)
		fill(random, reflect.ValueOf(trace).Elem())
		trace.ProjectID = project
		trace.ID = fmt.Sprint("trace-", i)
		trace.IsDeleted = 0
		switch excess := i % 2; i / 2 {
		case 0:
			large := text(entity.MaxInheritedBytes + excess)
			trace.UserID, trace.SessionID, trace.Release, trace.Version = large, large, large, large
		case 1:
			trace.Tags = []string{"a", *text(entity.MaxInheritedBytes - 2*entity.TagOverhead - 1 + excess)}
		case 2:
			large := *text(entity.MaxInheritedMetadata - eventrow.MetadataBytes(row.Map[string]{{}, {}}) - 4 + excess)
			trace.Metadata = row.Map[string]{{Key: "a", Value: "b"}, {Key: "cd", Value: large}}
		}
		// The last traces have no row.
		if i < 55 {
			h.traces[trace.ID] = trace
		}
		for j := range 4 {
			observation := new(row.Observation)
			fill(random, reflect.ValueOf(observation).Elem())
			observation.ProjectID = project
			observation.TraceID = trace.ID
			observation.ID = fmt.Sprint("span-", i, "-", j)
			observation.Type = "GENERATION"
			observation.IsDeleted = 0
			h.observations = append(h.observations, observation)
		}
	}
	return h
}

func (h history) staged(sender row.Attribution, stamp row.Time) (rows []*row.Staged) {
	for _, trace := range h.traces {
		rows = append(rows, &row.Staged{Observation: entity.TraceAsSpan(trace), Attribution: sender, StagedAt: stamp})
	}
	for _, observation := range h.observations {
		rows = append(rows, &row.Staged{Observation: *observation, Attribution: sender, StagedAt: stamp})
	}
	return rows
}

func (h history) insert(ctx context.Context, db *clickhouse.Client) error {
	var traces []*row.Trace
	for _, trace := range h.traces {
		traces = append(traces, trace)
	}
	return errors.Join(
		clickhouse.Insert(ctx, db, row.Traces, traces),
		clickhouse.Insert(ctx, db, row.Observations, h.observations),
	)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantStored(t *testing.T, db *clickhouse.Client, want map[row.SpanKey]row.Event) {
	t.Helper()
	var keys []row.SpanKey
	for key := range want {
		keys = append(keys, key)
	}
	stored, err := state.NewReader(db).Spans(t.Context(), keys)
	must(t, err)
	if len(stored) != len(want) {
		t.Fatalf("%d of %d spans are stored", len(stored), len(want))
	}
	for _, span := range stored {
		span.EventBytes = 0
		if diff := cmp.Diff(want[span.Key()], span, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("%+v (-Go +SQL):\n%.2000s", span.Key(), diff)
		}
	}
}

func TestTheSQLMakesTheSameSpansAsGo(t *testing.T) {
	db := testenv.OpenClickHouse(t, testenv.ClickHouse(t).Config)
	must(t, ddl.Migrate(t.Context(), db, slog.Default()))

	t.Run("propagation", func(t *testing.T) {
		const revision = 7
		h := newHistory("propagated")
		now := row.TimeOf(time.Now()).Floor(row.Millisecond)
		rows := h.staged(row.Attribution{APIKey: "key", SDKName: "python", SDKVersion: "3"}, now)
		store := propagation.NewStore(db)
		must(t, h.insert(t.Context(), db))
		must(t, store.InsertStaged(t.Context(), rows))

		want := map[row.SpanKey]row.Event{}
		var spans []propagation.StagedSpan
		for _, staged := range rows {
			trace := h.traces[staged.TraceID]
			span := eventrow.FromStaged(staged, trace)
			spans = append(spans, propagation.StagedSpan{SpanKey: span.Key(), Version: span.EventTS})
			if trace != nil {
				span.EventTS += revision
			}
			want[span.Key()] = span
		}
		var refs []propagation.TraceRef
		for _, trace := range h.traces {
			key := row.TraceKey{ProjectID: trace.ProjectID, ID: trace.ID, Timestamp: trace.Timestamp}
			refs = append(refs, propagation.TraceRef{TraceKey: key, Revision: revision})
		}
		must(t, store.CopySpans(t.Context(), spans, propagation.Window{From: now, To: now}, refs))
		wantStored(t, db, want)
	})

	t.Run("backfill", func(t *testing.T) {
		h := newHistory("backfilled")
		must(t, h.insert(t.Context(), db))
		// Both projects must agree, so the backfill must also find nothing to mend in what propagation has written.
		report, err := backfill.Run(t.Context(), backfill.Config{
			ClickHouse: db,
			Deleted:    func(context.Context, []backfill.Trace) (map[backfill.Trace]bool, error) { return nil, nil },
			Chunk:      backfill.DefaultChunk,
			Threads:    backfill.DefaultThreads,
			Progress:   func(backfill.Progress) {},
			Log:        slog.New(slog.DiscardHandler),
		})
		must(t, err)

		want := map[row.SpanKey]row.Event{}
		for _, staged := range h.staged(row.Attribution{SDKName: "unknown", SDKVersion: "unknown"}, 0) {
			span := eventrow.FromStaged(staged, h.traces[staged.TraceID])
			span.Source = strings.Replace(span.Source, eventrow.PropagatedSuffix, "backfill", 1)
			want[span.Key()] = span
		}
		if !report.Agree || report.Written != len(want) {
			t.Errorf("the backfill of %d spans reports %+v", len(want), report)
		}
		wantStored(t, db, want)
	})
}

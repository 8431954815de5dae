//go:build !quick

package state

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func summaryAt(key entity.SummaryKey, sequence uint64) *row.Summary {
	return &row.Summary{
		Key: key.FiledUnder(), ProjectID: key.ProjectID, Kind: key.Kind, ID: key.ID, SubKey: key.SubKey,
		Sequence: sequence, Time: 1_700_000_000_000_000, Data: []byte("data"),
	}
}

func summariesOf(key entity.Key, count int, spread bool, sequence uint64) (summaries []*row.Summary) {
	for n := range count {
		at := entity.SummaryKey{Key: key, SubKey: fmt.Sprint("it's\t\\", n), Spread: spread}
		summaries = append(summaries, summaryAt(at, sequence))
	}
	return summaries
}

func TestLargeTracesAreReadInBoundedPieces(t *testing.T) {
	db := testenv.OpenClickHouse(t, testenv.ClickHouse(t).Config)
	must(t, ddl.Migrate(t.Context(), db, slog.Default()))
	reader := NewReader(db)

	const many = maxVersions + 500
	trace := func(id string) entity.Key { return entity.Key{ProjectID: "p", Kind: avro.KindSpans, ID: id} }
	small, old, converted := trace("small"), trace("old"), trace("converted")
	members := entity.Key{ProjectID: "p", Kind: entity.KindMembers, ID: "batch"}
	headApart, head := summaryAt(entity.HeadKey(converted), 1), summaryAt(entity.SummaryKey{Key: converted}, 1)
	headApart.Kind, head.Kind = entity.KindHead, entity.KindHead
	// Each insert is a part of its own, so the two versions of a summary are both there.
	must(t, db.Exec(t.Context(), "SYSTEM STOP MERGES "+row.Summaries))
	for _, summaries := range [][]*row.Summary{
		slices.Concat(summariesOf(small, 3, false, 1), summariesOf(old, many, false, 1)),
		slices.Concat(summariesOf(converted, many, false, 1), summariesOf(converted, many, true, 1)),
		slices.Concat(summariesOf(converted, many, true, 2), summariesOf(old, many, false, 2)),
		{head, headApart},
		summariesOf(members, many, false, 2),
	} {
		must(t, clickhouse.Insert(t.Context(), db, row.Summaries, summaries))
	}

	t.Run("states", func(t *testing.T) {
		states, err := reader.States(t.Context(), []entity.Key{small, old, converted})
		must(t, err)
		heads := slices.Concat(states[entity.HeadOf(old)], states[entity.HeadOf(converted)])
		if len(states) != 3 || len(states[small]) != 3 || len(heads) != 2 || heads[1].Sequence != 1 {
			t.Errorf("got %d keys, %d spans and the heads %+v", len(states), len(states[small]), heads)
		}
	})

	t.Run("members", func(t *testing.T) {
		summaries, crowded, err := reader.Uncrowded(t.Context(), []entity.Key{small, members})
		must(t, err)
		if len(summaries) != 1 || len(summaries[small]) != 3 || !slices.Equal(crowded, []entity.Key{members}) {
			t.Errorf("got %d keys, and %v are crowded", len(summaries), crowded)
		}
	})

	t.Run("pages", func(t *testing.T) {
		for _, page := range []entity.Page{{Trace: old}, {Trace: members}, {Trace: converted, Spread: true}} {
			page.Limit = 3000
			seen := 0
			for full := true; full; {
				summaries, err := reader.Page(t.Context(), page)
				must(t, err)
				for _, summary := range summaries {
					if place := entity.PlaceOf(&summary); place.Compare(page.After) <= 0 || summary.Sequence != 2 {
						t.Fatalf("%+v follows %+v", summary, page.After)
					}
					page.After = entity.PlaceOf(&summary)
				}
				seen += len(summaries)
				full = len(summaries) == page.Limit
			}
			if seen != many {
				t.Errorf("the pages of %s have %d summaries", page.Trace.ID, seen)
			}
		}
	})

	t.Run("each span", func(t *testing.T) {
		seen := map[entity.Key]int{}
		count := func(trace entity.Key, _ row.Summary) { seen[trace]++ }
		must(t, reader.EachSpan(t.Context(), []entity.Key{small, old, converted}, count))
		if seen[small] != 3 || seen[old] != many || seen[converted] != many {
			t.Errorf("got %v", seen)
		}
	})

	t.Run("all spans", func(t *testing.T) {
		all, err := reader.Summaries(t.Context(), []entity.Key{converted})
		must(t, err)
		isOld := func(summary row.Summary) bool { return summary.Sequence != 2 }
		if len(all[converted]) != many || slices.ContainsFunc(all[converted], isOld) {
			t.Errorf("got %d summaries, or an old version", len(all[converted]))
		}
	})
}

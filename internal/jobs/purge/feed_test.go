//go:build !quick

package purge

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/announce"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

func TestTheFeedIsToldOfRowsThatLangfuseHasRemoved(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	must(kadm.NewClient(f.Client).CreateTopic(ctx, 1, 1, nil, f.Names.FeedNotices()))
	f.check(f.Catalog.SetFeed(ctx, catalog.Feed{Encoding: "json"}))
	f.check(f.Catalog.SetLangfuse(ctx, catalog.Langfuse{Tables: true}))
	summary := func(kind, id, subKey string, data []byte) *row.Summary {
		key := entity.Key{ProjectID: "p", Kind: kind, ID: id}
		return &row.Summary{Key: key.Hash(), ProjectID: "p", Kind: kind, ID: id, SubKey: subKey, Data: data}
	}
	score := entity.MergedSummary{Position: entity.Position{TraceID: "gone"}, Created: 1}
	f.check(clickhouse.Insert(ctx, f.admin, row.Summaries, []*row.Summary{
		summary(avro.KindTrace, "gone", "", nil),
		summary(avro.KindSpans, "gone", "span", nil),
		summary(entity.KindMembers, "gone", "observation", nil),
		summary(avro.KindScore, "score", "", entity.MergedSummaries.Append(nil, &score)),
		summary(avro.KindSpans, "kept", "span", nil),
	}))

	request := deletion.NewRequest("p", deletion.OriginObserved,
		deletion.NewTarget(avro.KindTrace, "gone", deletion.Forever),
		deletion.NewTarget(avro.KindScore, "score", deletion.Now()))
	f.check(f.Submit(ctx, request))
	f.start()
	f.await("SELECT id FROM "+row.Summaries, "kept")

	var got []string
	f.check(announce.EachRemoval(ctx, f.Raw, time.Time{}, func(notice avro.FeedNotice) error {
		for _, place := range notice.Places {
			got = append(got, notice.Table+"/"+place.TraceID+"/"+place.ID)
		}
		return nil
	}))
	slices.Sort(got)
	want := []string{
		"events_full/gone/observation", "events_full/gone/span", "events_full/gone/t-gone", "scores/gone/score",
	}
	if !slices.Equal(slices.Compact(got), want) {
		t.Errorf("the removals are %q, want %q", got, want)
	}
}

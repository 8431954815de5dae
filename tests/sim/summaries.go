package sim

import (
	"context"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/processor"
)

// traceLimits has the few spans of a simulated trace take the paths of a large one. The zero value changes nothing.
type traceLimits struct{ smallSpans, readBack int }

func traceLimitsOf(seed uint64) traceLimits {
	// The lowest read limit gives pages of one span.
	choices := []traceLimits{{}, {}, {smallSpans: 1}, {smallSpans: 2}, {smallSpans: 1, readBack: 1}}
	return choices[seed%uint64(len(choices))]
}

func (l traceLimits) applyTo(config *processor.Config) {
	config.SmallTraceSpans = l.smallSpans
	if l.readBack > 0 {
		config.Budget.ReadBack = l.readBack
		// A job of several steps begins again when its table counts as blocked, so a writer's usual pace must not.
		config.Limits.BlockedAfter = processor.DefaultLimits.BlockedAfter
	}
}

// isOfTrace reports whether a summary is filed under a trace's id.
func isOfTrace(summary *row.Summary) bool {
	return slices.Contains(entity.TraceKinds, entity.SummaryKeyOf(summary).Owner().Kind)
}

// liveSummaries returns the highest version of each visible summary that is wanted.
func (w *world) liveSummaries(isWanted func(*row.Summary) bool) map[entity.Key][]row.Summary {
	var versions []row.Summary
	for _, s := range w.tables[row.Summaries] {
		if summary := s.value.(*row.Summary); !s.hidden && isWanted(summary) {
			versions = append(versions, *summary)
		}
	}
	return state.LiveSummaries(versions)
}

// inOrder returns the summaries in the order of pages.
func inOrder(byKey map[entity.Key][]row.Summary) (all []row.Summary) {
	for _, summaries := range byKey {
		all = append(all, summaries...)
	}
	slices.SortFunc(all, func(a, b row.Summary) int { return entity.PlaceOf(&a).Compare(entity.PlaceOf(&b)) })
	return all
}

// summariesUnder reads the summaries whose hashes are, in steps of width, those of the keys.
func (db clickHouse) summariesUnder(
	ctx context.Context, keys []entity.Key, width uint64,
) (map[entity.Key][]row.Summary, error) {
	steps := map[uint64]bool{}
	for _, key := range keys {
		steps[key.Hash()/width] = true
	}
	return query(ctx, db, "read summaries", len(keys), func() map[entity.Key][]row.Summary {
		return db.world.liveSummaries(func(summary *row.Summary) bool { return steps[summary.Key/width] })
	})
}

func (db clickHouse) States(ctx context.Context, keys []entity.Key) (map[entity.Key][]row.Summary, error) {
	return db.summariesUnder(ctx, keys, 1)
}

func (db clickHouse) Summaries(ctx context.Context, keys []entity.Key) (map[entity.Key][]row.Summary, error) {
	return db.summariesUnder(ctx, keys, entity.BlockWidth)
}

func (db clickHouse) Uncrowded(
	ctx context.Context, keys []entity.Key,
) (summaries map[entity.Key][]row.Summary, crowded []entity.Key, err error) {
	summaries, err = db.States(ctx, keys)
	limit := db.world.traceLimits.smallSpans
	for _, key := range keys {
		if key.Kind == entity.KindMembers && limit > 0 && len(summaries[key]) > limit {
			crowded = append(crowded, key)
			delete(summaries, key)
		}
	}
	return summaries, crowded, err
}

func (db clickHouse) SummariesAt(ctx context.Context, keys []entity.SummaryKey) ([]row.Summary, error) {
	isWanted := func(summary *row.Summary) bool {
		return slices.ContainsFunc(keys, func(key entity.SummaryKey) bool {
			return key.FiledUnder() == summary.Key && key.SubKey == summary.SubKey
		})
	}
	return query(ctx, db, "read single summaries", len(keys), func() []row.Summary {
		return inOrder(db.world.liveSummaries(isWanted))
	})
}

func (db clickHouse) Page(ctx context.Context, page entity.Page) ([]row.Summary, error) {
	first, last := page.Hashes()
	isWanted := func(summary *row.Summary) bool {
		isAhead := summary.Key >= first && summary.Key <= last && entity.PlaceOf(summary).Compare(page.After) > 0
		return isAhead && (summary.Kind == avro.KindSpans || !page.Spread)
	}
	return query(ctx, db, "read a page of summaries", 1, func() []row.Summary {
		summaries := inOrder(db.world.liveSummaries(isWanted))
		return summaries[:min(len(summaries), page.Limit)]
	})
}

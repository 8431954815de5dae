package backfill

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// micros is a time as the tables hold it. History may lie outside the range of a row.Time.
type micros = int64

const (
	millisecond micros = 1000
	hour               = 3_600_000 * millisecond
	// clockSkew is how far ahead of ClickHouse's clock the pipeline's versions may be.
	clockSkew = 60_000 * millisecond
	// mirrorLag is how much later than a direct OTLP row its less complete twin in observations may be stamped.
	mirrorLag = hour
)

// period is the time for which a run has lasted. A version within it is the work of the running pipeline.
type period struct{ from, to micros }

func (p period) contains(version micros) bool { return version > p.from && version <= p.to }

// span is the rows of one span in all tables.
type span struct {
	// source is the span's newest row in traces or observations.
	source     *listedRow
	full, core []*listedRow
	// trace is the live row of the span's trace, and item the run item that covers the span. Either may be nil.
	trace, item *listedRow
	itemRoot    string
	// isNeedlessRoot says that the span would stand for a trace whose spans were all written straight from OTLP.
	isNeedlessRoot bool
}

// result is what a comparison has found of one span.
type result struct {
	source *listedRow
	// A span that is deleted, or that the pipeline is at work on, is expected in neither events table.
	isDeleted, isLive bool
	// inFull and inCore say that the table holds the span exactly once, and up to date.
	inFull, inCore bool
	problem        string
	tasks          []*task
}

// compareTrace takes all listed rows of a trace, and returns a result for each span that the history tables have.
func compareTrace(rows []*listedRow, traceIsDeleted bool, running period) []result {
	spans, items := groupBySpan(rows)
	assignItems(rows[0].TraceID, spans, items)
	var trace *listedRow
	allDirect := true
	for _, s := range spans {
		if s.source.Table == inTraces && !s.source.Deleted {
			trace = s.source
		} else if !slices.ContainsFunc(s.full, func(stored *listedRow) bool { return stored.Author == byOTLP }) {
			allDirect = false
		}
	}
	var results []result
	for _, s := range spans {
		s.trace = trace
		s.isNeedlessRoot = s.source == trace && len(spans) > 1 && allDirect
		results = append(results, s.compare(traceIsDeleted, running))
	}
	return results
}

// groupBySpan returns the spans that have a source, by id, and the run items.
func groupBySpan(rows []*listedRow) (spans map[string]*span, items []*listedRow) {
	spans = map[string]*span{}
	for _, listed := range rows {
		s := spans[listed.SpanID]
		if s == nil {
			s = new(span)
			spans[listed.SpanID] = s
		}
		switch listed.Table {
		case inRunItems:
			items = append(items, listed)
		case inEventsFull:
			s.full = append(s.full, listed)
		case inEventsCore:
			s.core = append(s.core, listed)
		default:
			if s.source == nil || compareSources(listed, s.source) > 0 {
				s.source = listed
			}
		}
	}
	maps.DeleteFunc(spans, func(_ string, s *span) bool { return s.source == nil })
	return spans, items
}

// compareBools sorts false before true.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}

// compareSources ranks the rows that an entity has under different sort keys. It breaks every tie, because all surveys
// must choose the same row.
func compareSources(a, b *listedRow) int {
	return cmp.Or(
		cmp.Compare(a.Version, b.Version),
		compareBools(!a.Deleted, !b.Deleted),
		cmp.Compare(a.Time, b.Time),
		cmp.Compare(a.Type, b.Type),
	)
}

// rank sorts a span's rows in an events table so that the row to keep comes last. A row that was listed twice counts
// once.
func (s *span) rank(rows []*listedRow) []*listedRow {
	start := clampStart(s.source.Time)
	compare := func(a, b *listedRow) int {
		return cmp.Or(
			cmp.Compare(a.Version, b.Version),
			compareBools(a.Time == start, b.Time == start),
			cmp.Compare(a.Time, b.Time),
			cmp.Compare(a.Block, b.Block),
			cmp.Compare(a.Offset, b.Offset),
		)
	}
	slices.SortFunc(rows, compare)
	return slices.CompactFunc(rows, func(a, b *listedRow) bool { return compare(a, b) == 0 })
}

// anyStored reports whether any of the span's rows in the events tables satisfies a condition.
func (s *span) anyStored(condition func(*listedRow) bool) bool {
	return slices.ContainsFunc(s.full, condition) || slices.ContainsFunc(s.core, condition)
}

func (s *span) compare(traceIsDeleted bool, running period) result {
	s.full = s.rank(s.full)
	s.core = s.rank(s.core)
	if traceIsDeleted || s.source.Deleted {
		return s.checkDeleted(traceIsDeleted)
	}
	var stored *listedRow
	if len(s.full) > 0 {
		stored = s.full[len(s.full)-1]
	}
	var found result
	switch {
	case stored != nil && stored.Deleted && stored.Version >= s.source.Version:
		// The tombstone stays, or the next run would bring the span back.
		found = result{source: s.source, isDeleted: true}
	case stored == nil && s.isNeedlessRoot:
		found = result{source: s.source, inFull: true, inCore: true}
	case stored == nil:
		found = s.differs("not in events_full", s.copyTask(nil))
	case s.isNewerThan(stored) || s.lacksTraceFields(stored, running):
		found = s.differs("out of date in events_full", s.copyTask(stored))
	case s.item != nil && !running.contains(s.item.Version) && !stored.HasExperiment && !stored.Deleted:
		found = s.differs("without its experiment", s.linkTask(stored))
	default:
		found = s.checkStoredOnce(stored)
	}
	isRecent := func(listed *listedRow) bool { return running.contains(listed.Version) }
	if found.problem != "" && (isRecent(s.source) || s.anyStored(isRecent)) {
		// The pipeline is at work on the span. We only delete the rows that we may have left behind it.
		prunes := slices.DeleteFunc(found.tasks, func(t *task) bool { return t.Action != actionPrune })
		return result{source: s.source, isLive: true, tasks: prunes}
	}
	return found
}

func (s *span) differs(problem string, remedy *task) result {
	return result{source: s.source, problem: problem, tasks: []*task{remedy}}
}

// checkDeleted looks for rows that a backfill has copied of a deleted span, perhaps while the deletion was under way.
func (s *span) checkDeleted(traceIsDeleted bool) result {
	found := result{source: s.source, isDeleted: true}
	for _, stored := range s.full {
		if stored.Author == byBackfill && (traceIsDeleted || stored.Version < s.source.Version) {
			found.problem = "deleted, but still in events_full"
			found.tasks = append(found.tasks, newTask(actionPrune, stored, stored.Version+1))
		}
	}
	return found
}

// isNewerThan reports whether the history tables have a later state of the span than stored.
func (s *span) isNewerThan(stored *listedRow) bool {
	if stored.Author == byOTLP && !stored.Deleted {
		return s.source.Version > stored.Version+mirrorLag
	}
	return s.source.Version > stored.Version
}

// lacksTraceFields reports whether stored is a copy of the span's present state, but without its trace's fields or
// with older ones.
func (s *span) lacksTraceFields(stored *listedRow, running period) bool {
	isCopy := stored.Author == byPropagation || stored.Author == byBackfill
	// Propagation adds less than a millisecond to the version of its source.
	isSameState := stored.Version < s.source.Version+millisecond
	if !isCopy || !isSameState || s.trace == nil || running.contains(s.trace.Version) {
		return false
	}
	hasNone := s.trace.HasTraceFields && !stored.HasTraceFields
	hasOlder := stored.Author == byBackfill && stored.Updated < s.trace.Updated
	return hasNone || hasOlder
}

// copyTask writes the span, in place of stored if that is not nil. The copy gets no new version: among equal versions
// the later insert wins, and whatever the pipeline writes of the span afterwards outranks the copy.
func (s *span) copyTask(stored *listedRow) *task {
	todo := actionCopyObservation
	if s.source.Table == inTraces {
		todo = actionCopyRoot
	}
	t := newTask(todo, s.source, s.source.Version)
	t.SourceVersion = s.source.Version
	t.Attribution = row.Attribution{SDKName: "unknown", SDKVersion: "unknown"}
	t.Replaces = s.anyStored(func(other *listedRow) bool { return other.Time == clampStart(s.source.Time) })
	if stored != nil && !stored.Deleted {
		t.Version = max(t.Version, stored.Version)
		t.Attribution = stored.Attribution
	}
	if s.trace != nil {
		t.TraceTime = &s.trace.Time
	}
	return t
}

// checkStoredOnce checks that stored, which is up to date, is the span's only row in both events tables. Rows at other
// start times are deleted only from here, once the right row is known to exist.
func (s *span) checkStoredOnce(stored *listedRow) result {
	matchesStored := func(other *listedRow) bool {
		return other.Time == stored.Time && other.Version >= stored.Version && !other.Deleted
	}
	found := result{
		source: s.source,
		inFull: len(s.full) == 1,
		inCore: len(s.core) == 1 && matchesStored(s.core[0]),
	}
	switch {
	case !slices.ContainsFunc(s.core, matchesStored):
		found.problem = "not in events_core"
		found.tasks = []*task{newTask(actionReinsert, stored, stored.Version)}
	case !found.inFull || !found.inCore:
		found.problem = "stored more than once"
		found.tasks = s.pruneTasks(stored)
	}
	return found
}

// pruneTasks deletes every row of the span but stored.
func (s *span) pruneTasks(stored *listedRow) []*task {
	// At the start time of stored, only the rows that it supersedes must go.
	deleteBelow := map[micros]micros{stored.Time: math.MinInt64}
	for _, other := range slices.Concat(s.full, s.core) {
		// A newer row in events_core alone is from an insert that came between the listings of the two tables.
		if other.Time != stored.Time && other.Version <= stored.Version {
			deleteBelow[other.Time] = max(deleteBelow[other.Time], other.Version+1)
		}
	}
	var tasks []*task
	for start, version := range deleteBelow {
		subject := *stored
		subject.Time = start
		tasks = append(tasks, newTask(actionPrune, &subject, version))
	}
	return tasks
}

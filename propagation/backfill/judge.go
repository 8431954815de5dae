package backfill

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// micros is a time as the tables hold it. History may lie outside the range of a row.Time.
type micros = int64

const (
	millisecond micros = 1000
	hour               = 3_600_000 * millisecond
	// clockSkew is how far ahead of ClickHouse's clock a live version may be.
	clockSkew = 60_000 * millisecond
	// mirrorLag is how much later than a direct OTLP row its poorer copy in observations may be stamped.
	mirrorLag = hour
)

// period is the time for which a run has lasted.
type period struct{ from, to micros }

func (p period) holds(version micros) bool { return version > p.from && version <= p.to }

// kind is the table that a key is from.
type kind uint8

const (
	kindTrace kind = iota
	kindObservation
	kindItem
	kindFull
	kindCore
)

// writer is what has made a row of events_full.
type writer uint8

const (
	writerOther writer = iota
	// writerOTLP wrote it straight from a span, writerCopy from the old tables, and writerBackfill is this package.
	writerOTLP
	writerCopy
	writerBackfill
)

// key is all that a survey reads of a row. A trace's span id is that of its root, and a run item's that of the span it names.
type key struct {
	Kind      kind   `col:"kind"`
	ProjectID string `col:"project_id"`
	TraceID   string `col:"trace_id"`
	SpanID    string `col:"span_id"`
	Type      string `col:"type"`
	Parent    string `col:"parent"`
	Time      micros `col:"time"`
	Version   micros `col:"version"`
	Updated   micros `col:"updated"`
	Deleted   bool   `col:"deleted"`

	Writer         writer `col:"writer"`
	HasTraceFields bool   `col:"has_trace_fields"`
	HasExperiment  bool   `col:"has_experiment"`
	Block          uint64 `col:"block"`
	Offset         uint64 `col:"block_offset"`
	itemKey
	row.Attribution
}

// itemKey finds a dataset run item within its project.
type itemKey struct {
	DatasetID string `col:"dataset_id"`
	RunID     string `col:"run_id"`
	ItemID    string `col:"item_id"`
}

type action uint8

const (
	// actionRoot copies a trace as its root span, and actionObservation an observation.
	actionRoot action = iota
	actionObservation
	// actionLink gives a row of events_full the columns of its run item.
	actionLink
	// actionEcho inserts a row of events_full again, so that it reaches events_core.
	actionEcho
	// actionPrune deletes the superseded rows at a start time, and all below Version.
	actionPrune
)

// task is one thing to do for a span.
type task struct {
	// Position orders the tasks by day, the newest first, and then as the old tables do. So a chunk reads rows that lie together.
	Position  string `col:"position"`
	Action    action `col:"action"`
	ProjectID string `col:"project_id"`
	TraceID   string `col:"trace_id"`
	SpanID    string `col:"span_id"`
	Type      string `col:"type"`
	Time      micros `col:"time"`
	// SourceVersion is that of the row to copy, and Version what the copy gets.
	SourceVersion micros `col:"source_version"`
	Version       micros `col:"version"`
	// Replaces says that the span has a row at the same start time already.
	Replaces bool `col:"replaces"`
	// TraceTime is nil if the trace has no row.
	TraceTime *micros `col:"trace_time"`
	// ItemRoot is the root of the run item, and Block and Offset name the row, for actionLink.
	Block    uint64 `col:"block"`
	Offset   uint64 `col:"block_offset"`
	ItemRoot string `col:"item_root"`
	itemKey
	row.Attribution
}

func newTask(do action, of *key, version micros) *task {
	return &task{
		Position: fmt.Sprintf("%08x%d%s\x00%s\x00%s\x00%s\x00%x", math.MaxInt32-of.Time/(24*hour), do, of.ProjectID, of.Type, of.SpanID, of.TraceID, of.Time),
		Action:   do, ProjectID: of.ProjectID, TraceID: of.TraceID, SpanID: of.SpanID, Type: of.Type, Time: of.Time, Version: version,
	}
}

// start is where a row of that time lies in the events tables.
func start(time micros) micros { return min(max(time, micros(row.MinTime)), micros(row.MaxTime)) }

// span is the rows of one span in all tables.
type span struct {
	source     *key
	full, core []*key
	// trace and item are nil where there is none.
	trace, item *key
	itemRoot    string
	// represented says that the span would stand for a trace whose spans were all written straight from OTLP, and need none.
	represented bool
}

// verdict says how a span stands.
type verdict struct {
	source *key
	// A span that is deleted or live is in no table's count.
	deleted, live, inFull, inCore bool
	problem                       string
	tasks                         []*task
}

// judgeTrace returns a verdict on each span of a trace that the old tables have.
func judgeTrace(keys []*key, deleted bool, live period) (verdicts []verdict) {
	spans := map[string]*span{}
	var items []*key
	for _, k := range keys {
		if spans[k.SpanID] == nil {
			spans[k.SpanID] = new(span)
		}
		switch s := spans[k.SpanID]; k.Kind {
		case kindItem:
			items = append(items, k)
		case kindFull:
			s.full = append(s.full, k)
		case kindCore:
			s.core = append(s.core, k)
		default:
			if s.source == nil || compareSources(k, s.source) > 0 {
				s.source = k
			}
		}
	}
	var trace *key
	for id, s := range spans {
		if s.source == nil {
			delete(spans, id)
		} else if s.source.Kind == kindTrace && !s.source.Deleted {
			trace = s.source
		}
	}
	assignItems(keys[0].TraceID, spans, items)
	if trace != nil {
		spans[trace.SpanID].represented = len(spans) > 1
		for _, s := range spans {
			if s.source != trace && !slices.ContainsFunc(s.full, func(k *key) bool { return k.Writer == writerOTLP }) {
				spans[trace.SpanID].represented = false
			}
		}
	}
	for _, s := range spans {
		s.trace = trace
		verdicts = append(verdicts, s.judge(deleted, live))
	}
	return verdicts
}

func rank(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// compareSources orders the rows that an entity has under different sort keys. Every survey must choose the same.
func compareSources(a, b *key) int {
	return cmp.Or(cmp.Compare(a.Version, b.Version), rank(b.Deleted)-rank(a.Deleted), cmp.Compare(a.Time, b.Time), cmp.Compare(a.Type, b.Type))
}

// ranked sorts a span's rows in an events table, the one that stands last. A key that was listed twice is one row.
func (s *span) ranked(rows []*key) []*key {
	home := start(s.source.Time)
	compare := func(a, b *key) int {
		return cmp.Or(cmp.Compare(a.Version, b.Version), rank(a.Time == home)-rank(b.Time == home), cmp.Compare(a.Time, b.Time),
			cmp.Compare(a.Block, b.Block), cmp.Compare(a.Offset, b.Offset))
	}
	slices.SortFunc(rows, compare)
	return slices.CompactFunc(rows, func(a, b *key) bool { return compare(a, b) == 0 })
}

func (s *span) judge(deleted bool, live period) verdict {
	s.full, s.core = s.ranked(s.full), s.ranked(s.core)
	v := verdict{source: s.source}
	var stored *key
	if len(s.full) > 0 {
		stored = s.full[len(s.full)-1]
	}
	switch {
	case deleted || s.source.Deleted:
		v.deleted = true
		s.withdraw(&v, deleted)
		return v
	case stored != nil && stored.Deleted && stored.Version >= s.source.Version:
		// The tombstone stays, or the next run would bring the span back.
		v.deleted = true
		return v
	case stored == nil && s.represented:
		v.inFull, v.inCore = true, true
	case stored == nil:
		v.problem, v.tasks = "not in events_full", s.copy(nil)
	case s.outdates(stored) || s.completes(stored, live):
		v.problem, v.tasks = "out of date in events_full", s.copy(stored)
	case s.item != nil && !live.holds(s.item.Version) && !stored.HasExperiment && !stored.Deleted:
		v.problem, v.tasks = "without its experiment", s.link(stored)
	default:
		s.tidy(&v, stored)
	}
	changed := live.holds(s.source.Version) || slices.ContainsFunc(slices.Concat(s.full, s.core), func(k *key) bool { return live.holds(k.Version) })
	if v.problem != "" && changed {
		// The pipeline is at work on the span. Only a row that we may have left behind it is ours to mend.
		v = verdict{source: s.source, live: true, tasks: slices.DeleteFunc(v.tasks, func(t *task) bool { return t.Action != actionPrune })}
	}
	return v
}

// withdraw removes what a backfill has copied of a span that has been deleted, perhaps while the copy was under way.
func (s *span) withdraw(v *verdict, whole bool) {
	for _, k := range s.full {
		if k.Writer == writerBackfill && (whole || k.Version < s.source.Version) {
			v.problem, v.tasks = "deleted, but still in events_full", append(v.tasks, newTask(actionPrune, k, k.Version+1))
		}
	}
}

// outdates reports whether the old tables have a later state of the span than stored.
func (s *span) outdates(stored *key) bool {
	if stored.Writer == writerOTLP && !stored.Deleted {
		return stored.Version+mirrorLag < s.source.Version
	}
	return stored.Version < s.source.Version
}

// completes reports whether stored was copied from the same state of the span, but lacks what its trace gives.
func (s *span) completes(stored *key, live period) bool {
	if stored.Writer < writerCopy || stored.Version >= s.source.Version+millisecond {
		return false
	}
	return s.trace != nil && !live.holds(s.trace.Version) &&
		((s.trace.HasTraceFields && !stored.HasTraceFields) || (stored.Writer == writerBackfill && stored.Updated < s.trace.Updated))
}

// copy writes the span, in the place of stored if that is not nil. It takes no version of its own: among equals the later
// insert stands, and whatever the pipeline writes of the span afterwards outranks it.
func (s *span) copy(stored *key) []*task {
	t := newTask(actionObservation, s.source, s.source.Version)
	if s.source.Kind == kindTrace {
		t = newTask(actionRoot, s.source, s.source.Version)
	}
	t.SourceVersion, t.Attribution = s.source.Version, row.Attribution{SDKName: "unknown", SDKVersion: "unknown"}
	t.Replaces = slices.ContainsFunc(slices.Concat(s.full, s.core), func(k *key) bool { return k.Time == start(s.source.Time) })
	if stored != nil && !stored.Deleted {
		t.Version, t.Attribution = max(t.Version, stored.Version), stored.Attribution
	}
	if s.trace != nil {
		t.TraceTime = &s.trace.Time
	}
	return []*task{t}
}

// tidy leaves stored as the span's only row in both tables. Rows at other start times go only here, once it is known to exist.
func (s *span) tidy(v *verdict, stored *key) {
	isStored := func(k *key) bool { return k.Time == stored.Time && k.Version >= stored.Version && !k.Deleted }
	v.inFull, v.inCore = len(s.full) == 1, len(s.core) == 1 && isStored(s.core[0])
	switch {
	case !slices.ContainsFunc(s.core, isStored):
		v.problem, v.tasks = "not in events_core", []*task{newTask(actionEcho, stored, stored.Version)}
	case !v.inFull || !v.inCore:
		v.problem = "stored more than once"
		below := map[micros]micros{stored.Time: math.MinInt64}
		for _, k := range slices.Concat(s.full, s.core) {
			// A newer row in events_core alone is from an insert that came between the two listings.
			if k.Time != stored.Time && k.Version <= stored.Version {
				below[k.Time] = max(below[k.Time], k.Version+1)
			}
		}
		for time, version := range below {
			at := *stored
			at.Time = time
			v.tasks = append(v.tasks, newTask(actionPrune, &at, version))
		}
	}
}

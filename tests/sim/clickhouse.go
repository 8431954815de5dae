package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	chgo "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/eventrow"
	"github.com/tracefold/tracefold/propagation"
)

// refusedName is the name of a row that ClickHouse never takes.
const refusedName = "refused"

var errRefused = &chgo.Exception{Code: 469, Name: "VIOLATED_CONSTRAINT"}

// clickHouse is one process's connection to the tables. It is the store of the processor, the writers and propagation.
type clickHouse struct{ *process }

// query makes no call without keys.
func query[T any](ctx context.Context, db clickHouse, name string, keys int, get func() T) (result T, err error) {
	if keys == 0 {
		return result, nil
	}
	return read(ctx, db.process, clickHouseStore, name, get)
}

// compareRows sorts rows whose order may be that of a map. The versions at one sort key keep their order.
func compareRows(a, b *storedRow) int {
	return cmp.Or(cmp.Compare(a.project, b.project), cmp.Compare(a.owner, b.owner),
		cmp.Compare(a.id, b.id), cmp.Compare(a.time, b.time))
}

// insert completes and makes a call that stores the rows which values returns when the call takes effect.
func (db clickHouse) insert(ctx context.Context, c *call, into string, values func() []any) error {
	w := db.world
	sortedRows := func() (rows table) {
		for _, value := range values() {
			rows = append(rows, newStoredRow(value))
		}
		slices.SortStableFunc(rows, compareRows)
		return rows
	}
	isRefused := func(s *storedRow) bool { return s.name == refusedName }
	c.apply = func() error {
		rows := sortedRows()
		if slices.ContainsFunc(rows, isRefused) {
			w.note(db.name, "  refused")
			return errRefused
		}
		w.store(db.process, into, rows)
		if into == row.EventsFull {
			w.store(db.process, row.EventsCore, sortedRows())
		}
		return nil
	}
	// Rows of different months go to different parts, and a view is written after its table.
	c.applyPartly = func() {
		var rows table
		for _, s := range sortedRows() {
			if !isRefused(s) && w.chance(0.7) {
				rows = append(rows, s)
			}
		}
		w.store(db.process, into, rows)
	}
	c.store = clickHouseStore
	c.write = true
	return db.call(ctx, c)
}

// store adds rows to a table as one block. by is nil for a row that Langfuse writes.
func (w *world) store(by *process, into string, rows table) {
	w.blocks++
	for offset, s := range rows {
		s.block = w.blocks
		s.offset = uint64(offset)
		if into != row.EventsCore {
			w.noteLazily("", func() string { return "  + " + s.String() })
		}
		w.checkInsert(by, into, s)
	}
	w.tables[into] = append(w.tables[into], rows...)
}

func (w *world) hide(rows table) {
	for _, s := range rows {
		s.hidden = true
		w.noteLazily("", func() string { return "  - " + s.String() })
	}
}

func insertRows[R any](ctx context.Context, db clickHouse, into string, rows []*R) error {
	if len(rows) == 0 {
		return nil
	}
	values := make([]any, len(rows))
	stored := make(table, len(rows))
	for i, r := range rows {
		values[i] = new(*r)
		stored[i] = newStoredRow(values[i])
	}
	slices.SortStableFunc(stored, compareRows)
	// A writer may insert two batches at once. Their rows tell the calls apart.
	c := &call{name: "insert into " + into, inserts: stored[0].traceID()}
	c.sortKey = c.name
	for _, s := range stored {
		c.sortKey += fmt.Sprint(" ", s.project, s.owner, s.id, int64(s.version))
	}
	return db.insert(ctx, c, into, func() []any { return values })
}

func (db clickHouse) InsertTraces(ctx context.Context, rows []*row.Trace) error {
	return insertRows(ctx, db, row.Traces, rows)
}

func (db clickHouse) InsertObservations(ctx context.Context, rows []*row.Observation) error {
	return insertRows(ctx, db, row.Observations, rows)
}

func (db clickHouse) InsertScores(ctx context.Context, rows []*row.Score) error {
	return insertRows(ctx, db, row.Scores, rows)
}

func (db clickHouse) InsertEvents(ctx context.Context, rows []*row.Event) error {
	return insertRows(ctx, db, row.EventsFull, rows)
}

func (db clickHouse) InsertStaged(ctx context.Context, rows []*row.Staged) error {
	return insertRows(ctx, db, row.Staging, rows)
}

func (db clickHouse) InsertSummaries(ctx context.Context, rows []*row.Summary) error {
	return insertRows(ctx, db, row.Summaries, rows)
}

func (db clickHouse) Traces(ctx context.Context, keys []row.TraceKey) ([]row.Trace, error) {
	return query(ctx, db, "read traces", len(keys), func() []row.Trace {
		return liveAt(db.world.tables[row.Traces], avro.Traces, keys, traceSortKey)
	})
}

func (db clickHouse) Observations(ctx context.Context, keys []row.ObservationKey) ([]row.Observation, error) {
	return query(ctx, db, "read observations", len(keys), func() []row.Observation {
		return liveAt(db.world.tables[row.Observations], avro.Observations, keys, observationSortKey)
	})
}

func (db clickHouse) Scores(ctx context.Context, keys []row.ScoreKey) ([]row.Score, error) {
	return query(ctx, db, "read scores", len(keys), func() []row.Score {
		return liveAt(db.world.tables[row.Scores], avro.Scores, keys, scoreSortKey)
	})
}

func (db clickHouse) Spans(ctx context.Context, keys []row.SpanKey) ([]row.Event, error) {
	return query(ctx, db, "read spans", len(keys), func() []row.Event {
		return liveAt(db.world.tables[row.EventsFull], avro.Events, keys, spanSortKey)
	})
}

func (db clickHouse) Search(
	ctx context.Context, keys []entity.Key, since row.Time,
) (map[entity.Key][]entity.Found, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	kind, name := keys[0].Kind, keys[0].Table()
	keyOf := func(s *storedRow) entity.Key { return entity.Key{ProjectID: s.project, Kind: kind, ID: s.id} }
	return read(ctx, db.process, clickHouseStore, "search "+name, func() map[entity.Key][]entity.Found {
		rows := db.world.tables[name].where(func(s *storedRow) bool {
			return s.dated >= since && slices.Contains(keys, keyOf(s))
		})
		found := map[entity.Key][]entity.Found{}
		live := newestBy(rows, bySortKey).withoutTombstones()
		slices.SortStableFunc(live, func(a, b *storedRow) int { return cmp.Compare(b.version, a.version) })
		for _, s := range live {
			position := entity.Position{Time: s.dated, TypeOrName: s.typeOrName, TraceID: s.trace}
			found[keyOf(s)] = append(found[keyOf(s)], entity.Found{Position: position, Version: s.version})
		}
		return found
	})
}

func (w *world) stagedIn(stamps propagation.Window, id propagation.SpanID) table {
	return w.tables[row.Staging].where(func(s *storedRow) bool {
		stamp := s.value.(*row.Staged).StagedAt
		return s.rowID == rowID{id.ProjectID, id.TraceID, id.SpanID} && stamp >= stamps.From && stamp <= stamps.To
	})
}

func (db clickHouse) NewestStaged(
	ctx context.Context, spans []propagation.SpanID, stamps propagation.Window,
) ([]propagation.StagedSpan, error) {
	return query(ctx, db, "read staging", len(spans), func() (found []propagation.StagedSpan) {
		for _, id := range spans {
			for _, s := range newestBy(db.world.stagedIn(stamps, id), byID) {
				key := row.SpanKey{ProjectID: id.ProjectID, TraceID: id.TraceID, SpanID: id.SpanID, StartTime: s.dated}
				found = append(found, propagation.StagedSpan{SpanKey: key, Version: s.version})
			}
		}
		return found
	})
}

func (db clickHouse) CopySpans(
	ctx context.Context, spans []propagation.StagedSpan, stamps propagation.Window, traces []propagation.TraceRef,
) error {
	if len(spans) == 0 {
		return nil
	}
	first := slices.MinFunc(spans, func(a, b propagation.StagedSpan) int {
		return cmp.Or(cmp.Compare(a.ProjectID, b.ProjectID), cmp.Compare(a.TraceID, b.TraceID))
	})
	c := &call{name: "copy from staging", inserts: rowID{project: first.ProjectID, id: first.TraceID}}
	return db.insert(ctx, c, row.EventsFull, func() (events []any) {
		for _, span := range spans {
			id := propagation.SpanID{ProjectID: span.ProjectID, TraceID: span.TraceID, SpanID: span.SpanID}
			staged := db.world.stagedIn(stamps, id).where(func(s *storedRow) bool { return s.version == span.Version })
			if len(staged) > 0 {
				events = append(events, db.world.copyOf(staged[0].value.(*row.Staged), traces))
			}
		}
		return events
	})
}

func (w *world) copyOf(staged *row.Staged, traces []propagation.TraceRef) *row.Event {
	var trace *row.Trace
	var revision row.Time
	for _, ref := range traces {
		if ref.ProjectID != staged.ProjectID || ref.ID != staged.TraceID {
			continue
		}
		revision = row.Time(ref.Revision)
		live := liveAt(w.tables[row.Traces], avro.Traces, []row.TraceKey{ref.TraceKey}, traceSortKey)
		if len(live) > 0 {
			trace = &live[0]
		}
	}
	event := eventrow.FromStaged(staged, trace)
	event.EventTS += revision
	return &event
}

func physicalRowOf(s *storedRow) propagation.PhysicalRow {
	event := s.value.(*row.Event)
	return propagation.PhysicalRow{
		SpanKey:   event.Key(),
		RowID:     propagation.RowID{Block: s.block, Offset: s.offset},
		Version:   s.version,
		IsDeleted: event.IsDeleted,
	}
}

func (db clickHouse) PhysicalRows(
	ctx context.Context, name string, keys []row.SpanKey,
) ([]propagation.PhysicalRow, error) {
	return query(ctx, db, "read all versions in "+name, len(keys), func() (rows []propagation.PhysicalRow) {
		for _, s := range db.world.tables[name].visible() {
			if physical := physicalRowOf(s); slices.Contains(keys, physical.SpanKey) {
				rows = append(rows, physical)
			}
		}
		return rows
	})
}

func (db clickHouse) DeleteRows(ctx context.Context, name string, rows []propagation.PhysicalRow) error {
	if len(rows) == 0 {
		return nil
	}
	return db.write(ctx, clickHouseStore, "prune "+name, func() {
		isNamed := func(s *storedRow) bool { return slices.Contains(rows, physicalRowOf(s)) }
		db.world.hide(db.world.tables[name].where(isNamed))
	})
}

// The workload has no log events and no dataset run items. A call that has any fails the schedule.

func (db clickHouse) unsimulated(what string, count int) error {
	if count == 0 {
		return nil
	}
	db.report(func() { db.world.violate(simulationIsWhole, "%s was called, which is not simulated", what) })
	return fmt.Errorf("%s is not simulated", strings.ToLower(what))
}

func (db clickHouse) InsertRunItems(_ context.Context, rows []*row.RunItem) error {
	return db.unsimulated("InsertRunItems", len(rows))
}

func (db clickHouse) RunItems(_ context.Context, keys []propagation.RunItemKey) ([]propagation.RunItemKey, error) {
	return nil, db.unsimulated("RunItems", len(keys))
}

func (db clickHouse) ExperimentRows(
	_ context.Context, _ string, keys []row.SpanKey,
) ([]propagation.ExperimentRow, error) {
	return nil, db.unsimulated("ExperimentRows", len(keys))
}

func (db clickHouse) LinkSpans(_ context.Context, links []propagation.SpanLink) error {
	return db.unsimulated("LinkSpans", len(links))
}

func (db clickHouse) Probe(ctx context.Context, table string) error {
	_, err := read(ctx, db.process, clickHouseStore, "probe "+table, func() bool { return true })
	return err
}

package propagation

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/propagation/experiment"
)

//go:embed link.sql
var linkTemplate string

var (
	spanSortKey, placeSortKey = state.SpanKey("trace_id", "span_id", "start_time"), state.SpanKey("p.id", "p.label", "p.time")

	// LinkStatement writes the rows of the external table members again, which holds Members. It ends in its SETTINGS.
	LinkStatement = strings.NewReplacer("{span key}", spanSortKey, "{place key}", placeSortKey,
		"{copied bytes}", strconv.Itoa(entity.MaxInheritedMetadata)).Replace(linkTemplate)
)

// outline is a stored row, with what decides its experiment columns.
type outline struct {
	physicalRow
	experiment.Mark
	ParentID string `col:"parent_span_id"`
	Merged   bool   `col:"merged"`
	Bytes    uint64 `col:"bytes"`
}

// Member is a row that is to be written again with the columns of a run item, or with none.
type Member struct {
	entity.Place
	Block     uint64   `col:"block"`
	Offset    uint64   `col:"block_offset"`
	LinkID    string   `col:"link_id"`
	DatasetID string   `col:"link_dataset"`
	RunID     string   `col:"link_run"`
	RootID    string   `col:"root_id"`
	LinkedAt  row.Time `col:"linked_at"`
	bytes     int
}

// link gives the spans of each trace that has dataset run items their experiment columns. It goes by what is stored,
// so it does not matter which came first, and it writes only the rows that lack them.
func (r *run) link(ctx context.Context, w *work) error {
	if len(w.linked) == 0 {
		return nil
	}
	links, places, err := r.findLinked(ctx, w)
	if err != nil {
		return err
	}
	full, err := r.outlines(ctx, w, row.EventsFull, places)
	if err != nil {
		return err
	}
	// An insert that failed may have reached the table and not its view.
	core, err := r.outlines(ctx, w, row.EventsCore, places)
	if err != nil {
		return err
	}
	byTrace := map[traceKey][]*outline{}
	for place, o := range full {
		trace := traceKey{place.ProjectID, place.ID}
		byTrace[trace] = append(byTrace[trace], o)
	}
	var members []Member
	for trace, rows := range byTrace {
		members = append(members, staleMembers(rows, core, links[trace])...)
	}
	for some := range chunk.ByWeight(members, copyBytes, func(m Member) int { return m.bytes }) {
		if err := r.insertMembers(ctx, w, some); err != nil {
			return err
		}
	}
	return nil
}

// staleMembers returns those of a trace's rows whose experiment columns are wrong in either table.
func staleMembers(rows []*outline, core map[entity.Place]*outline, links []entity.Link) (members []Member) {
	if len(links) == 0 {
		return nil
	}
	spans := make([]experiment.Span, len(rows))
	for i, o := range rows {
		spans[i] = experiment.Span{ID: o.Label, ParentID: o.ParentID, StartTime: o.Time, Has: o.Mark, Merged: o.Merged}
	}
	assigned := experiment.Assign(rows[0].ID, spans, links)
	for _, o := range rows {
		wanted, ours := assigned[o.Label]
		if short := core[o.Place]; !ours || (o.Mark == wanted.Mark() && (short == nil || short.Mark == o.Mark)) {
			continue
		}
		m := Member{Place: o.Place, Block: o.Block, Offset: o.Offset, RootID: wanted.RootID, bytes: rowOverhead + int(o.Bytes)}
		if link := wanted.Link; link != nil {
			m.LinkID, m.DatasetID, m.RunID, m.LinkedAt = link.ID, link.DatasetID, link.RunID, link.Arrival.Floor(row.Millisecond)
			if m.bytes += min(link.Bytes, entity.MaxInheritedMetadata); o.Label == wanted.RootID {
				m.bytes += link.Bytes
			}
		}
		members = append(members, m)
	}
	return members
}

// findLinked returns the links of the linked traces, and the places of all their spans.
func (r *run) findLinked(ctx context.Context, w *work) (links map[traceKey][]entity.Link, places []entity.Place, err error) {
	var keys []entity.Key
	for trace := range w.linked {
		keys = append(keys, trace.of(avro.KindTrace), trace.of(entity.KindMembers), trace.of(avro.KindSpans))
	}
	summaries, err := state.Summaries(ctx, r.ClickHouse, keys)
	if err != nil {
		return nil, nil, err
	}
	links = map[traceKey][]entity.Link{}
	for trace := range w.linked {
		for _, summary := range summaries[trace.of(avro.KindRunItems)] {
			var link entity.Link
			if err := entity.Links.Decode(summary.Data, &link); errors.Is(err, avro.ErrUnknownSchema) {
				return nil, nil, err
			} else if err == nil {
				links[trace] = append(links[trace], link)
			}
		}
	}
	// This work is thrown away: only its reading of summaries is wanted.
	reader := newWork()
	for _, key := range keys {
		for _, summary := range summaries[key] {
			home, err := reader.learn(traceKey{key.ProjectID, key.ID}, summary)
			if errors.Is(err, avro.ErrUnknownSchema) {
				return nil, nil, err
			} else if err == nil && home.Action == avro.ActionCopy {
				places = append(places, entity.Place{ProjectID: key.ProjectID, ID: key.ID, Label: home.SpanID, Time: home.StartTime})
			}
		}
	}
	return links, places, r.dropRemoved(ctx, links)
}

// dropRemoved leaves out the links whose rows have gone, as they do when a run is deleted in Langfuse.
func (r *run) dropRemoved(ctx context.Context, links map[traceKey][]entity.Link) error {
	type itemKey struct {
		ProjectID string `col:"project_id"`
		DatasetID string `col:"dataset_id"`
		RunID     string `col:"dataset_run_id"`
		ID        string `col:"id"`
	}
	var wanted, found []itemKey
	for trace, all := range links {
		for _, link := range all {
			wanted = append(wanted, itemKey{trace.projectID, link.DatasetID, link.RunID, link.ID})
		}
	}
	if err := r.ClickHouse.Current(ctx, []string{row.RunItems}, func(q clickhouse.Querier) (err error) {
		found, err = clickhouse.Select[itemKey](ctx, q, `SELECT project_id, dataset_id, dataset_run_id, id FROM `+row.RunItems+` FINAL
			WHERE (project_id, dataset_id, dataset_run_id, id) IN wanted`, clickhouse.NewTable("wanted", wanted))
		return err
	}); err != nil {
		return fmt.Errorf("look up run items: %w", err)
	}
	stored := map[itemKey]bool{}
	for _, key := range found {
		stored[key] = true
	}
	for trace, all := range links {
		links[trace] = slices.DeleteFunc(all, func(l entity.Link) bool { return !stored[itemKey{trace.projectID, l.DatasetID, l.RunID, l.ID}] })
	}
	return nil
}

// outlines returns the live row of a table at each place that has one.
func (r *run) outlines(ctx context.Context, w *work, table string, places []entity.Place) (map[entity.Place]*outline, error) {
	live := map[entity.Place]*outline{}
	for places := range slices.Chunk(places, batchSpans) {
		var rows []outline
		if err := r.ClickHouse.Current(ctx, []string{table}, func(q clickhouse.Querier) (err error) {
			rows, err = clickhouse.Select[outline](ctx, q, fmt.Sprintf(`
				SELECT project_id, trace_id AS id, span_id AS label, start_time AS time, event_ts, is_deleted,
					_block_number AS block, _block_offset AS block_offset, parent_span_id, endsWith(source, 'dual-write') AS merged,
					event_bytes AS bytes, experiment_id, experiment_item_id, experiment_item_root_span_id
				FROM %s PREWHERE (%s) IN (SELECT %s FROM places AS p)`, table, spanSortKey, placeSortKey), clickhouse.NewTable("places", places))
			return err
		}); err != nil {
			return nil, fmt.Errorf("read the linked spans of %s: %w", table, err)
		}
		slices.SortFunc(rows, func(a, b outline) int {
			return cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.Block, b.Block), cmp.Compare(a.Offset, b.Offset))
		})
		for i, o := range rows {
			// An earlier attempt may have ended between its insert and its delete.
			if live[o.Place] != nil {
				w.replaced[o.Place] = true
			}
			live[o.Place] = &rows[i]
		}
	}
	maps.DeleteFunc(live, func(_ entity.Place, o *outline) bool { return o.IsDeleted != 0 })
	return live, nil
}

// insertMembers halves the members if ClickHouse refuses the data. A row that it will not take stays as it was.
func (r *run) insertMembers(ctx context.Context, w *work, members []Member) error {
	for _, m := range members {
		w.written[m.Place] = true
	}
	err := r.ClickHouse.Current(ctx, []string{row.EventsFull, row.RunItems}, func(q clickhouse.Querier) error {
		return q.Exec(ctx, LinkStatement, clickhouse.NewTable("members", members))
	})
	switch {
	case err == nil:
		r.linked.Add(float64(len(members)))
		return nil
	case clickhouse.Classify(err) != clickhouse.Data:
		return errors.New(clickhouse.Redact(err))
	case len(members) == 1:
		return r.refuseLink(ctx, w, traceKey{members[0].ProjectID, members[0].ID}, err)
	}
	return errors.Join(r.insertMembers(ctx, w, members[:len(members)/2]), r.insertMembers(ctx, w, members[len(members)/2:]))
}

// refuseLink sets a trace aside once, however many of its spans are refused.
func (r *run) refuseLink(ctx context.Context, w *work, trace traceKey, cause error) error {
	if w.linked[trace] == nil {
		return nil
	}
	notice, record := entity.LinkNotice(trace.of(avro.KindRunItems)), *w.linked[trace]
	record.Value = avro.Notices.Append(nil, &notice)
	err := r.dead.Send(ctx, r.client, deadletter.Letter{Record: &record, Item: 1, Cause: clickhouse.Redact(cause)})
	if err == nil {
		delete(w.linked, trace)
	}
	return err
}

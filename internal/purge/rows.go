package purge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/chunk"
	"github.com/tracefold/tracefold/internal/clickhouse"
	"github.com/tracefold/tracefold/internal/deletion"
	"github.com/tracefold/tracefold/internal/entity"
	"github.com/tracefold/tracefold/internal/lookup"
	"github.com/tracefold/tracefold/internal/media"
	"github.com/tracefold/tracefold/internal/row"
)

// statementIDs and statementBytes keep the ids of one statement within what a server takes as a parameter.
const statementIDs, statementBytes = 1000, 48 << 10

// tables says for each table which column holds a row's trace, and which its time. Staging comes before the events
// tables, which are filled from it, and events_core last, because it is where a user's traces are looked for.
var tables = []struct{ name, trace, time string }{
	{row.Scores, "trace_id", "timestamp"},
	{row.RunItems, "trace_id", "created_at"},
	{row.Observations, "trace_id", "start_time"},
	{row.LangfuseStaging, "trace_id", "start_time"},
	{row.Staging, "trace_id", "start_time"},
	{row.EventsFull, "trace_id", "start_time"},
	{row.Traces, "id", "timestamp"},
	{row.EventsCore, "trace_id", "start_time"},
}

// project deletes rows of one project.
type project struct {
	*Purger
	id string
}

// delete removes all that readers can see of the targets: rows, summaries, media and dead letters.
func (p *Purger) delete(ctx context.Context, projectID string, targets []avro.Target) error {
	of, byKind := project{p, projectID}, map[string][]avro.Target{}
	for _, t := range targets {
		byKind[t.Kind] = append(byKind[t.Kind], t)
	}
	for kind, targets := range byKind {
		act := map[string]func(context.Context, []avro.Target) error{
			avro.KindProject: of.deleteUpTo, avro.KindUser: of.deleteUsers, avro.KindTrace: of.deleteTraces,
			avro.KindObservation: of.deleteMembers, avro.KindScore: of.deleteMembers,
		}[kind]
		if act == nil {
			return fmt.Errorf("%w (an order to delete a %q)", avro.ErrUnknownSchema, kind)
		}
		if err := of.inChunks(ctx, targets, act); err != nil {
			return err
		}
	}
	return p.discardLetters(ctx, projectID)
}

// inChunks marks targets before it acts on them, so that no stage writes what has been removed.
func (p project) inChunks(ctx context.Context, targets []avro.Target, act func(context.Context, []avro.Target) error) error {
	for some := range chunk.ByWeight(targets, statementBytes, func(t avro.Target) int { return max(len(t.ID), statementBytes/statementIDs) }) {
		if err := p.Mark(ctx, avro.Deletion{ProjectID: p.id, Targets: some}); err != nil {
			return err
		}
		if err := act(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

func idsOf(targets []avro.Target) []string {
	ids := make([]string, len(targets))
	for i, t := range targets {
		ids[i] = t.ID
	}
	return ids
}

// existedBy spells the condition that a column holds a target's id, in a row that was made by that target's moment.
func existedBy(bound clickhouse.Parameters, column string, targets []avro.Target) string {
	// Of two orders for one id, indexOf must find the later.
	targets = slices.SortedFunc(slices.Values(targets), func(a, b avro.Target) int { return cmp.Compare(b.Through, a.Through) })
	moments := make([]string, len(targets))
	for i, t := range targets {
		moments[i] = strconv.FormatInt(int64(t.Through), 10)
	}
	return fmt.Sprintf("%[1]s IN %[2]s AND toUnixTimestamp64Micro(created_at) <= [%[3]s][indexOf(%[2]s, assumeNotNull(%[1]s))]",
		column, bound.Texts(idsOf(targets)), strings.Join(moments, ","))
}

// find returns up to statementIDs targets of a kind, whose ids a column has in the project's rows that meet a condition.
func (p project) find(ctx context.Context, bound clickhouse.Parameters, kind, column, table, condition string) (targets []avro.Target, err error) {
	name, _, _ := strings.Cut(table, " ")
	query := fmt.Sprintf("SELECT DISTINCT %s AS found FROM %s WHERE project_id = %s AND %s LIMIT %d", column, table, bound.Text(p.id), condition, statementIDs)
	through := deletion.EndOf(row.TimeOf(time.Now()))
	if kind == avro.KindTrace {
		through = deletion.Forever
	}
	err = p.ClickHouse.Current(ctx, []string{name}, func(q clickhouse.Querier) error {
		rows, err := clickhouse.Select[struct {
			ID string `col:"found"`
		}](bound.Attach(ctx), q, query)
		for _, found := range rows {
			targets = append(targets, avro.Target{Kind: kind, ID: found.ID, Through: through})
		}
		return err
	})
	return targets, err
}

// deleteFound deletes what find finds, until it finds nothing.
func (p project) deleteFound(ctx context.Context, act func(context.Context, []avro.Target) error, find func() ([]avro.Target, error)) error {
	for {
		found, err := find()
		if err != nil || len(found) == 0 {
			return err
		}
		if err := p.inChunks(ctx, found, act); err != nil {
			return err
		}
	}
}

// remove deletes the project's rows that meet a condition. It looks first, because even a delete of nothing costs a mutation.
func (p project) remove(ctx context.Context, bound clickhouse.Parameters, table, condition string) error {
	if found, err := p.find(ctx, bound, "", "toString(project_id)", table, condition); err != nil || len(found) == 0 {
		return err
	}
	query := fmt.Sprintf("DELETE FROM %s WHERE project_id = %s AND %s", table, bound.Text(p.id), condition)
	if table == row.EventsFull || table == row.EventsCore {
		query += " SETTINGS lightweight_delete_mode = 'lightweight_update_force'"
	}
	return p.ClickHouse.Current(ctx, []string{table}, func(q clickhouse.Querier) error { return q.Exec(bound.Attach(ctx), query) })
}

func (p project) deleteUsers(ctx context.Context, users []avro.Target) error {
	// These traces get an order of their own, so that they too are looked at again.
	orderAndDelete := func(ctx context.Context, traces []avro.Target) error {
		if err := p.Order(ctx, avro.Deletion{ProjectID: p.id, Targets: traces}); err != nil {
			return err
		}
		return p.deleteTraces(ctx, traces)
	}
	for table, column := range map[string]string{row.EventsCore: "trace_id", row.Traces: "id"} {
		if err := p.deleteFound(ctx, orderAndDelete, func() ([]avro.Target, error) {
			bound := clickhouse.Parameters{}
			return p.find(ctx, bound, avro.KindTrace, column, table, existedBy(bound, "user_id", users))
		}); err != nil {
			return err
		}
	}
	return nil
}

func (p project) deleteTraces(ctx context.Context, traces []avro.Target) error {
	// Observations and scores have pointers and summaries under their own ids, and so need their own markers.
	for _, kind := range []string{avro.KindObservation, avro.KindScore} {
		if err := p.deleteFound(ctx, p.deleteMembers, func() ([]avro.Target, error) {
			bound := clickhouse.Parameters{}
			return p.find(ctx, bound, kind, "id", entity.Key{Kind: kind}.Table()+" FINAL",
				"created_at <= "+clickhouse.Time(row.TimeOf(time.Now()))+" AND trace_id IN "+bound.Texts(idsOf(traces)))
		}); err != nil {
			return err
		}
	}
	var keys []string
	for _, t := range traces {
		for _, kind := range entity.TraceKinds {
			keys = append(keys, strconv.FormatUint(entity.Key{ProjectID: p.id, Kind: kind, ID: t.ID}.Hash(), 10))
		}
	}
	if err := errors.Join(
		p.Media.UnlinkTraces(ctx, p.id, idsOf(traces)),
		p.remove(ctx, clickhouse.Parameters{}, row.Summaries, "key IN ("+strings.Join(keys, ",")+")"),
	); err != nil {
		return err
	}
	for _, table := range tables {
		bound := clickhouse.Parameters{}
		if err := p.remove(ctx, bound, table.name, table.trace+" IN "+bound.Texts(idsOf(traces))); err != nil {
			return err
		}
	}
	return nil
}

// deleteMembers takes observations or scores. It leaves what has been made under the same id since.
func (p project) deleteMembers(ctx context.Context, members []avro.Target) error {
	through := map[entity.Key]row.Time{}
	for _, m := range members {
		key := entity.Key{ProjectID: p.id, Kind: m.Kind, ID: m.ID}
		through[key] = max(through[key], m.Through)
	}
	summaries, err := lookup.Summaries(ctx, p.ClickHouse, slices.Collect(maps.Keys(through)))
	if err != nil {
		return err
	}
	keys, sequences := []string{"0"}, []string{"0"}
	for key, live := range summaries {
		// A summary that began later stays, and only its older versions go.
		last := live[0].Sequence
		if entity.StandingOf(&live[0]).Created > through[key] {
			last--
		}
		keys, sequences = append(keys, strconv.FormatUint(key.Hash(), 10)), append(sequences, strconv.FormatUint(last, 10))
	}
	if err := p.remove(ctx, clickhouse.Parameters{}, row.Summaries,
		fmt.Sprintf("key IN (%[1]s) AND sequence <= [%[2]s][indexOf([%[1]s], key)]", strings.Join(keys, ","), strings.Join(sequences, ","))); err != nil {
		return err
	}
	for _, table := range map[string][]string{avro.KindScore: {row.Scores}, avro.KindObservation: {row.Staging, row.Observations}}[members[0].Kind] {
		bound := clickhouse.Parameters{}
		if err := p.remove(ctx, bound, table, existedBy(bound, "id", members)); err != nil {
			return err
		}
	}
	return nil
}

// deleteUpTo removes what a retention has expired, or all of a project that is deleted.
func (p project) deleteUpTo(ctx context.Context, targets []avro.Target) error {
	through := slices.MaxFunc(targets, func(a, b avro.Target) int { return cmp.Compare(a.Through, b.Through) }).Through
	var err error
	if through == deletion.Forever {
		err = errors.Join(p.RemoveProject(ctx, p.id), p.Media.DeleteProject(ctx, p.id), p.remove(ctx, clickhouse.Parameters{}, deletion.Markers, "1"))
	} else if through = min(through, p.Expired(p.id)); through > 0 {
		// A retention that has been lengthened meanwhile takes only what it now would.
		err = p.Media.UnlinkExpired(ctx, p.id, func(links []media.Use) ([]media.Use, error) { return p.expiredOf(ctx, links, through) })
	}
	upTo := func(table, column string) {
		if condition := column + " <= " + clickhouse.Time(through); err == nil {
			if through == deletion.Forever {
				condition = "1"
			}
			err = p.remove(ctx, clickhouse.Parameters{}, table, condition)
		}
	}
	upTo(row.Summaries, "time")
	for _, table := range tables {
		upTo(table.name, table.time)
	}
	return err
}

// expiredOf returns the uses by traces of which no row will be left. A trace without rows may still be on its way.
func (p project) expiredOf(ctx context.Context, uses []media.Use, through row.Time) ([]media.Use, error) {
	type trace struct {
		ID   string   `col:"trace"`
		Last row.Time `col:"last"`
	}
	traces := make([]trace, len(uses))
	for i, use := range uses {
		traces[i].ID = use.TraceID
	}
	bound, last := clickhouse.Parameters{}, map[string]row.Time{}
	for _, table := range tables {
		if table.name != row.EventsCore && table.name != row.Traces && table.name != row.Observations {
			continue
		}
		found, err := clickhouse.Select[trace](bound.Attach(ctx), p.ClickHouse, fmt.Sprintf(
			"SELECT %[1]s AS trace, max(%[2]s) AS last FROM %[3]s WHERE project_id = %[4]s AND %[1]s IN (SELECT u.trace FROM users AS u) GROUP BY trace",
			table.trace, table.time, table.name, bound.Text(p.id)), clickhouse.NewTable("users", traces))
		if err != nil {
			return nil, err
		}
		for _, t := range found {
			last[t.ID] = max(last[t.ID], t.Last, 1)
		}
	}
	return slices.DeleteFunc(uses, func(use media.Use) bool { return cmp.Or(last[use.TraceID], row.TimeOf(use.LinkedAt)) > through }), nil
}

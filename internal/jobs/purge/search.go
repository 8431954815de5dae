package purge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

const (
	// idsPerQuery bounds the ids that travel with one query.
	idsPerQuery = 20_000
	// projectsPerStatement bounds the conditions in the text of one statement.
	projectsPerStatement = 200

	// showHidden makes a query see the rows that a delete has only masked or patched. What is cached about a granule
	// may have been learnt without them.
	showHidden = " SETTINGS apply_deleted_mask = 0, apply_patch_parts = 0, use_query_condition_cache = 0"
)

// table is a table that holds tenants' data, and the ways in which its rows can belong to a target.
type table struct {
	name string
	// time is the column by which a retention goes.
	time string
	// patched says that deletes write small patch parts. The other tables lack the columns for that, and use mutations.
	patched bool
	links   []link
}

// link says which column holds the id of a kind of target.
type link struct {
	kind, column string
	// filter, if set, narrows the rows.
	filter string
}

// indirect reports whether the link only leads to other targets. Its rows are deleted as theirs.
func (l link) indirect() bool { return l.kind == avro.KindUser || l.kind == deletion.KindSession }

// reusable reports whether rows that are created after a deletion may have the same id, and must stay.
func (l link) reusable() bool { return l.kind != avro.KindTrace && l.kind != deletion.KindRunItem }

var (
	byTrace       = link{kind: avro.KindTrace, column: "trace_id"}
	byObservation = link{kind: avro.KindObservation, column: "id"}
	byUser        = link{kind: avro.KindUser, column: "user_id"}
	// Until an observation names its trace, it is the only span of a trace with its own id.
	byOwnTrace = link{kind: avro.KindObservation, column: "trace_id", filter: "span_id = trace_id"}
)

var tables = []table{
	{name: row.Summaries, time: "time", links: []link{
		{kind: avro.KindTrace, column: "id"},
		byObservation,
		{kind: avro.KindScore, column: "id"},
		{kind: deletion.KindRunItem, column: "part", filter: "kind = '" + avro.KindRunItems + "'"},
	}},
	{name: row.Scores, time: "timestamp", links: []link{
		byTrace,
		{kind: avro.KindScore, column: "id"},
		{kind: deletion.KindSession, column: "session_id"},
	}},
	{name: row.RunItems, time: "created_at", links: []link{byTrace, {kind: deletion.KindRunItem, column: "id"}}},
	{name: row.Observations, time: "start_time", links: []link{byTrace, byObservation}},
	{name: row.LangfuseStaging, time: "start_time", links: []link{byTrace}},
	{name: row.Staging, time: "start_time", links: []link{byTrace, byObservation}},
	{name: row.Traces, time: "timestamp", links: []link{{kind: avro.KindTrace, column: "id"}, byUser}},
	{name: row.EventsFull, time: "start_time", patched: true, links: []link{byTrace, byOwnTrace, byUser}},
	{name: row.EventsCore, time: "start_time", patched: true, links: []link{byTrace, byOwnTrace, byUser}},
}

// wanted is a row of the external table of that name. Ids reach ClickHouse only so, and never in a statement's text.
type wanted struct {
	ProjectID string `col:"wanted_project"`
	ID        string `col:"wanted_id"`
	// Key is the primary key of a summary.
	Key uint64 `col:"wanted_key"`
}

func wantedOf(keys []entity.Key) []wanted {
	rows := make([]wanted, len(keys))
	for i, key := range keys {
		rows[i] = wanted{ProjectID: key.ProjectID, ID: key.ID, Key: key.Hash()}
	}
	return rows
}

func (o owners) keys() []entity.Key { return slices.Collect(maps.Keys(o)) }

// isWanted spells that a row's project and column are among the wanted. The first two terms let indexes work.
func isWanted(column string) string {
	return fmt.Sprintf(`project_id IN (SELECT wanted_project FROM wanted) AND %[1]s IN (SELECT wanted_id FROM wanted)
		AND (project_id, ifNull(%[1]s, '')) IN (SELECT wanted_project, wanted_id FROM wanted)`, column)
}

// selectWanted runs a query of one table for some of the keys at a time, and returns all results.
func selectWanted[T any](
	ctx context.Context, db *clickhouse.Client, table, query string, keys []entity.Key,
) ([]T, error) {
	var all []T
	for some := range slices.Chunk(keys, idsPerQuery) {
		err := db.Current(ctx, []string{table}, func(q clickhouse.Querier) error {
			found, err := clickhouse.Select[T](ctx, q, query, clickhouse.NewTable("wanted", wantedOf(some)))
			all = append(all, found...)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("search %s: %w", table, err)
		}
	}
	return all, nil
}

// hit is the rows of one partition that have the same fingerprint.
type hit struct {
	ProjectID   string `col:"hit_project"`
	ID          string `col:"hit_id"`
	Fingerprint string `col:"hit_fingerprint"`
	Partition   string `col:"hit_partition"`
	Rows        uint64 `col:"hit_rows"`
	// First, Last and Created are in microseconds.
	First   int64 `col:"hit_first"`
	Last    int64 `col:"hit_last"`
	Created int64 `col:"hit_created"`
	// TraceID is set for a row that was found by an id of its own.
	TraceID string `col:"hit_trace"`
	// Key, Kind and Data are those of a summary.
	Key  uint64 `col:"hit_key"`
	Kind string `col:"hit_kind"`
	Data []byte `col:"hit_data"`

	// link is how the rows were found, and jobs are the requests that delete them.
	link link
	jobs []*job
}

// fingerprint spells a hash that tells the rows of a hit from all that must stay. A delete names its rows by that,
// because a mutation can read no external table, and because the server keeps a mutation's text.
func (t table) fingerprint(l link) string {
	columns := "toString(project_id), ifNull(" + l.column + ", '')"
	switch {
	case t.name == row.Summaries && l.reusable():
		columns += ", key, sequence, data"
	case t.name == row.Summaries:
		columns += ", key"
	case l.reusable():
		columns += ", toUnixTimestamp64Micro(created_at)"
	}
	return "hex(sipHash128(" + columns + "))"
}

func (t table) searchSQL(l link) string {
	condition := isWanted(l.column)
	var more string
	switch {
	case t.name == row.Summaries:
		more = ", any(key) AS hit_key"
		if l.kind != deletion.KindRunItem {
			condition = "key IN (SELECT wanted_key FROM wanted)"
		}
		if l.reusable() {
			more += ", toString(any(kind)) AS hit_kind, any(data) AS hit_data"
		}
	case l.reusable():
		more = ", toUnixTimestamp64Micro(any(created_at)) AS hit_created"
		more += ", any(ifNull(" + t.traceColumn() + ", '')) AS hit_trace"
	}
	return fmt.Sprintf(`
		SELECT toString(project_id) AS hit_project, ifNull(%[1]s, '') AS hit_id, %[2]s AS hit_fingerprint,
			toString(_partition_id) AS hit_partition, count() AS hit_rows,
			toUnixTimestamp64Micro(min(%[3]s)) AS hit_first, toUnixTimestamp64Micro(max(%[3]s)) AS hit_last%[4]s
		FROM %[5]s WHERE %[6]s AND %[7]s
		GROUP BY hit_project, hit_id, hit_fingerprint, hit_partition`,
		l.column, t.fingerprint(l), t.time, more, t.name, condition, cmp.Or(l.filter, "1"))
}

// search returns the rows that the round's targets have through a link. settings end the query.
func (r *round) search(ctx context.Context, t table, l link, settings string) ([]hit, error) {
	targets := r.ownersOf(l.kind)
	keys := targets.keys()
	if t.name == row.Summaries && l.kind == avro.KindTrace {
		keys = summaryKeysOfTraces(keys, entity.TraceKinds...)
	}
	found, err := selectWanted[hit](ctx, r.ClickHouse, t.name, t.searchSQL(l)+settings, keys)
	if err != nil {
		return nil, err
	}
	var hits []hit
	for _, h := range found {
		created := row.Time(h.Created)
		if h.Kind != "" {
			created = entity.DeletionInfoOf(&row.Summary{Kind: h.Kind, Data: h.Data}).Created
		}
		h.link = l
		h.jobs = targets.covering(entity.Key{ProjectID: h.ProjectID, Kind: l.kind, ID: h.ID}, created)
		if len(h.jobs) > 0 {
			hits = append(hits, h)
		}
	}
	return hits, nil
}

func summaryKeysOfTraces(traces []entity.Key, kinds ...string) []entity.Key {
	var keys []entity.Key
	for _, key := range traces {
		for _, key.Kind = range kinds {
			keys = append(keys, key)
		}
	}
	return keys
}

// searchCuts returns the rows that have expired or whose project is deleted, by project and partition.
func (r *round) searchCuts(ctx context.Context, t table, settings string) ([]hit, error) {
	cuts := r.cuts()
	var hits []hit
	for projectIDs := range slices.Chunk(slices.Sorted(maps.Keys(cuts)), projectsPerStatement) {
		query := fmt.Sprintf(`
			SELECT toString(project_id) AS hit_project, toString(_partition_id) AS hit_partition, count() AS hit_rows
			FROM %s WHERE %s GROUP BY hit_project, hit_partition%s`, t.name, t.beforeCuts(projectIDs, cuts), settings)
		err := r.ClickHouse.Current(ctx, []string{t.name}, func(q clickhouse.Querier) error {
			found, err := clickhouse.Select[hit](ctx, q, query)
			hits = append(hits, found...)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("search %s: %w", t.name, err)
		}
	}
	projects := r.ownersOf(avro.KindProject)
	for i := range hits {
		hits[i].link = link{kind: avro.KindProject}
		hits[i].jobs = projects[entity.Key{ProjectID: hits[i].ProjectID, Kind: avro.KindProject}]
	}
	return hits, nil
}

// beforeCuts spells that a row is of one of the projects, and no later than its cut.
func (t table) beforeCuts(projectIDs []string, cuts map[string]row.Time) string {
	terms := make([]string, len(projectIDs))
	for i, projectID := range projectIDs {
		terms[i] = "project_id = " + clickhouse.Quote(projectID)
		if cuts[projectID] != deletion.Forever {
			terms[i] += " AND " + t.time + " <= " + clickhouse.Time(cuts[projectID])
		}
	}
	return "(" + strings.Join(terms, ") OR (") + ")"
}

func (t table) traceColumn() string {
	return t.links[slices.IndexFunc(t.links, func(l link) bool { return l.kind == avro.KindTrace })].column
}

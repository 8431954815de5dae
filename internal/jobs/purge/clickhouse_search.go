package purge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// blockSQL is the same for all the keys that a large trace's summaries of one kind are spread over.
var blockSQL = fmt.Sprintf("intDiv(key, %d)", entity.BlockWidth)

// hitRow is the rows of one partition that have the same fingerprint. It is the Ref of a Hit.
type hitRow struct {
	ProjectID   string `col:"hit_project"`
	ID          string `col:"hit_id"`
	Fingerprint string `col:"hit_fingerprint"`
	Partition   string `col:"hit_partition"`
	Rows        uint64 `col:"hit_rows"`
	// First, Last and Created are in microseconds.
	First   int64  `col:"hit_first"`
	Last    int64  `col:"hit_last"`
	Created int64  `col:"hit_created"`
	TraceID string `col:"hit_trace"`
	// Key, Kind and Data are those of a summary.
	Key  uint64 `col:"hit_key"`
	Kind string `col:"hit_kind"`
	Data []byte `col:"hit_data"`
}

func appendHits(hits []Hit, kind string, found []hitRow) []Hit {
	for i := range found {
		h := &found[i]
		created := row.Time(h.Created)
		if h.Kind != "" {
			created = entity.DeletionInfoOf(&row.Summary{Kind: h.Kind, Data: h.Data}).Created
		}
		hits = append(hits, Hit{
			Key:       entity.Key{ProjectID: h.ProjectID, Kind: kind, ID: h.ID},
			Created:   created,
			TraceID:   h.TraceID,
			Partition: h.Partition,
			Rows:      int64(h.Rows),
			Ref:       h,
		})
	}
	return hits
}

func settingsFor(hidden bool) string {
	if hidden {
		return showHidden
	}
	return ""
}

func (c clickHouse) Search(ctx context.Context, name string, keys []entity.Key, hidden bool) ([]Hit, error) {
	byKind := map[string][]entity.Key{}
	for _, key := range keys {
		byKind[key.Kind] = append(byKind[key.Kind], key)
	}
	if name == row.Summaries {
		byKind[avro.KindTrace] = withKinds(byKind[avro.KindTrace], entity.TraceKinds...)
	}
	t := tableNamed(name)
	var hits []Hit
	for _, l := range t.links {
		found, err := selectWanted[hitRow](ctx, c, name, t.searchSQL(l)+settingsFor(hidden), byKind[l.kind])
		if err != nil {
			return nil, err
		}
		hits = appendHits(hits, l.kind, found)
	}
	return hits, nil
}

func (t table) searchSQL(l link) string {
	condition := isWanted(l.column)
	var moreColumns string
	switch {
	case t.name == row.Summaries:
		moreColumns = ", any(key) AS hit_key"
		if l.kind == avro.KindTrace {
			condition = state.InBlocksOf("SELECT wanted_key AS key FROM wanted") + " AND " + condition
		} else if l.kind != deletion.KindRunItem {
			condition = "key IN (SELECT wanted_key FROM wanted)"
		}
		if l.reusable() {
			moreColumns += ", toString(any(kind)) AS hit_kind, any(data) AS hit_data"
		}
	case l.reusable():
		moreColumns = ", toUnixTimestamp64Micro(any(created_at)) AS hit_created"
		moreColumns += ", any(ifNull(" + t.traceColumn() + ", '')) AS hit_trace"
	}
	return fmt.Sprintf(`
		SELECT toString(project_id) AS hit_project, ifNull(%[1]s, '') AS hit_id, %[2]s AS hit_fingerprint,
			toString(_partition_id) AS hit_partition, count() AS hit_rows,
			toUnixTimestamp64Micro(min(%[3]s)) AS hit_first, toUnixTimestamp64Micro(max(%[3]s)) AS hit_last%[4]s
		FROM %[5]s WHERE %[6]s AND %[7]s
		GROUP BY hit_project, hit_id, hit_fingerprint, hit_partition`,
		l.column, t.fingerprintSQL(l), t.time, moreColumns, t.name, condition, cmp.Or(l.filter, "1"))
}

// fingerprintSQL returns a hash that tells the rows of a hit from all that must stay. A delete names its rows by that
// hash, because a mutation cannot read an external table, and because the server keeps a mutation's text.
func (t table) fingerprintSQL(l link) string {
	columns := "toString(project_id), ifNull(" + l.column + ", '')"
	switch {
	case t.name == row.Summaries && l.reusable():
		columns += ", key, sequence, data"
	case t.name == row.Summaries:
		columns += ", " + blockSQL
	case l.reusable():
		columns += ", toUnixTimestamp64Micro(created_at)"
	}
	return "hex(sipHash128(" + columns + "))"
}

func (c clickHouse) Delete(ctx context.Context, name string, hits []Hit) error {
	t := tableNamed(name)
	return c.deleteWhere(ctx, t, t.hitsSQL(hits))
}

// hitsSQL returns the condition that a row is one of the hits, which may be of any kinds.
func (t table) hitsSQL(hits []Hit) string {
	byKind := map[string][]*hitRow{}
	for _, hit := range hits {
		byKind[hit.Key.Kind] = append(byKind[hit.Key.Kind], hit.Ref.(*hitRow))
	}
	var conditions []string
	for _, l := range t.links {
		if byKind[l.kind] != nil {
			conditions = append(conditions, t.amongHitsSQL(l, byKind[l.kind]))
		}
	}
	return anyOf(conditions)
}

// amongHitsSQL returns the condition that a row is one of the hits. The fingerprints decide that. The other terms
// only narrow what the server reads.
func (t table) amongHitsSQL(l link, hits []*hitRow) string {
	var projects, keys, fingerprints []string
	first, last := int64(math.MaxInt64), int64(math.MinInt64)
	for _, h := range hits {
		projects = append(projects, clickhouse.Quote(h.ProjectID))
		keys = append(keys, strconv.FormatUint(h.Key/entity.BlockWidth, 10))
		fingerprints = append(fingerprints, clickhouse.Quote(h.Fingerprint))
		first = min(first, h.First)
		last = max(last, h.Last)
	}
	narrowing := blockSQL + " IN " + setOf(keys)
	if t.name != row.Summaries {
		narrowing = fmt.Sprintf("project_id IN %s AND %s BETWEEN %s AND %s",
			setOf(projects), t.time, clickhouse.Time(first), clickhouse.Time(last))
	}
	if l.filter != "" {
		narrowing += " AND " + l.filter
	}
	return narrowing + " AND " + t.fingerprintSQL(l) + " IN " + setOf(fingerprints)
}

func setOf(literals []string) string {
	slices.Sort(literals)
	return "(" + strings.Join(slices.Compact(literals), ",") + ")"
}

func anyOf(conditions []string) string { return "(" + strings.Join(conditions, ") OR (") + ")" }

func (c clickHouse) SearchExpired(
	ctx context.Context, name string, cuts map[string]row.Time, hidden bool,
) ([]Hit, error) {
	var hits []Hit
	for _, expired := range tableNamed(name).expiredSQL(cuts) {
		query := fmt.Sprintf(`
			SELECT toString(project_id) AS hit_project, toString(_partition_id) AS hit_partition, count() AS hit_rows
			FROM %s WHERE %s GROUP BY hit_project, hit_partition%s`, name, expired, settingsFor(hidden))
		found, err := selectCurrent[hitRow](ctx, c, name, query)
		if err != nil {
			return nil, err
		}
		hits = appendHits(hits, avro.KindProject, found)
	}
	return hits, nil
}

func (c clickHouse) DeleteExpired(ctx context.Context, name string, cuts map[string]row.Time) error {
	t := tableNamed(name)
	for _, expired := range t.expiredSQL(cuts) {
		if err := c.deleteWhere(ctx, t, expired); err != nil {
			return err
		}
	}
	return nil
}

// expiredSQL returns the condition that a row has expired, in pieces that each fit one statement.
func (t table) expiredSQL(cuts map[string]row.Time) []string {
	var pieces []string
	for projectIDs := range slices.Chunk(slices.Sorted(maps.Keys(cuts)), projectsPerStatement) {
		conditions := make([]string, len(projectIDs))
		for i, projectID := range projectIDs {
			conditions[i] = "project_id = " + clickhouse.Quote(projectID)
			if cuts[projectID] != deletion.Forever {
				conditions[i] += " AND " + t.time + " <= " + clickhouse.Time(cuts[projectID])
			}
		}
		pieces = append(pieces, anyOf(conditions))
	}
	return pieces
}

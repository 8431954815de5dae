package query

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// maxGroups bounds the rows in one answer of the metrics. They are narrow, so a month of 10,000 users' days fits.
const maxGroups = 500_000

func getMetrics(ctx context.Context, r *request) (any, error) {
	q := r.metricsQuery()
	if r.invalid != nil {
		return nil, r.invalid
	}
	r.maxRows = maxGroups
	limit := cmp.Or(q.rowLimit, maxGroups)
	found, err := fetch[metricsRow](ctx, r, q.statement(r, limit+1))
	if err != nil {
		return nil, err
	}
	rows := slices.Values(found)
	if q.fillsBuckets {
		rows = q.series.fill(found, q.unfilled(), q.emptyRow)
	}

	page := slices.Grow([]byte(`{"data":[`), answerSize(found))
	var meta metricsMeta
	var last metricsRow
	count := 0
	for next := range rows {
		if count == limit {
			meta = metricsMeta{HasMore: true, Cursor: q.cursorAfter(last)}
			break
		}
		if len(page) > r.Limits.AnswerBytes {
			return nil, r.tooLarge()
		}
		if count > 0 {
			page = append(page, ',')
		}
		page = append(page, next.JSON...)
		last = next
		count++
	}
	// A client that has set no limit may not look at meta, and would take a part for the whole.
	if meta.HasMore && q.rowLimit == 0 {
		return nil, refuse(http.StatusBadRequest,
			"The answer has more than the limit of %d rows. Set config.row_limit, and follow meta.cursor.", maxGroups)
	}
	encodedMeta, err := json.Marshal(meta)
	return json.RawMessage(fmt.Appendf(page, `],"meta":%s}`, encodedMeta)), err
}

// answerSize leaves room for the commas, and for a usual meta.
func answerSize(rows []metricsRow) int {
	size := 1 << 10
	for i := range rows {
		size += len(rows[i].JSON) + 1
	}
	return size
}

type metricsMeta struct {
	HasMore bool   `json:"hasMore"`
	Cursor  string `json:"cursor,omitempty"`
}

// metricsRow is one group. ClickHouse writes its JSON, which keeps every digit of a cost.
type metricsRow struct {
	JSON string `col:"row_json"`
	// Bucket is set in a series, in seconds since the epoch.
	Bucket uint32 `col:"row_bucket"`
	// Position is set if the answer may need a cursor.
	Position string `col:"row_position"`
}

func (q *metricsQuery) statement(r *request, limit int) string {
	selected := q.rowJSON(r) + " AS row_json"
	if q.series != nil {
		selected += ", " + q.series.bucket(q.timeColumn) + " AS row_bucket"
	}
	if q.isPaged() {
		selected += ", " + q.position() + " AS row_position"
	}

	inRange := all(r.inProject, q.unread().holds(q.timeColumn))
	rest := " WHERE " + all(inRange, q.rows, r.where(q.filter, q.filterColumns()), q.afterCursor(r))
	if len(q.groups) > 0 {
		groups := mapped(q.groups, func(c *result) string { return c.sql })
		rest += " GROUP BY " + strings.Join(groups, ", ") + " ORDER BY " + q.sorting()
	}

	// A join is added only if the statement uses one of its columns.
	from := q.table + " AS viewed FINAL"
	joins := q.joins(r, inRange)
	for alias, key := range q.traceKeys {
		joins[alias] = q.traceMetadataJoin(r, inRange, alias, key)
	}
	for _, prefix := range slices.Sorted(maps.Keys(joins)) {
		if strings.Contains(selected+rest, prefix) {
			from += " LEFT JOIN " + joins[prefix]
		}
	}
	return fmt.Sprintf("SELECT %s FROM %s%s LIMIT %d", selected, from, rest, limit)
}

// rowJSON returns the SQL for a group's object. The names are parameters, because a metadata key is the client's text.
func (q *metricsQuery) rowJSON(r *request) string {
	var parts []string
	opening := "{"
	for _, c := range slices.Concat(q.groups, q.metrics) {
		name, _ := json.Marshal(c.name)
		value := "ifNull(toJSONString(" + c.sql + "), 'null')"
		if c.name == timeDimension {
			value = q.series.quoted(c.sql)
		}
		parts = append(parts, r.parameters.Text(opening+string(name)+":"), value)
		opening = ","
	}
	return "CAST(concat(" + strings.Join(parts, ", ") + ", '}'), 'String')"
}

// emptyRow stands for a bucket that has no group.
func (q *metricsQuery) emptyRow(bucket uint32) metricsRow {
	cells := object{}
	for _, group := range q.groups {
		cells[group.name] = nil
	}
	cells[timeDimension] = q.series.name(bucket)
	for _, metric := range q.metrics {
		cells[metric.name] = 0
		if metric.isHistogram {
			cells[metric.name] = []any{}
		}
	}
	encoded, _ := json.Marshal(cells) // It holds only texts, zeros and nulls.
	return metricsRow{JSON: string(encoded), Bucket: bucket, Position: q.endOfBucket(bucket)}
}

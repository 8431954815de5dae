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

func getMetrics(ctx context.Context, r *request) (any, error) {
	q := r.metricsQuery()
	if r.invalid != nil {
		return nil, r.invalid
	}
	limit := cmp.Or(q.rowLimit, defaultRowLimit)
	if q.series != nil {
		limit = cmp.Or(q.rowLimit, maxBuckets)
	}
	found, err := fetch[metricsRow](ctx, r, q.statement(r, limit+1))
	if err != nil {
		return nil, err
	}
	rows := mapped(found, q.show)
	if q.series != nil && len(q.orderBy) == 0 {
		rows = q.series.fill(rows, q.period, limit, q.emptyRow)
	}
	if len(rows) > maxBuckets {
		return nil, refuse(http.StatusBadRequest,
			"The series has more than the limit of %d rows. Choose a coarser granularity or a shorter range.",
			maxBuckets)
	}
	return object{"data": orEmpty(rows[:min(len(rows), limit)])}, nil
}

// metricsRow holds the JSON of each group and then of each metric.
type metricsRow struct {
	Cells []string `col:"cells"`
}

func (q *metricsQuery) statement(r *request, limit int) string {
	cells := mapped(slices.Concat(q.groups, q.metrics), func(c *result) string {
		return "ifNull(toJSONString(" + c.sql + "), 'null')"
	})
	selected := "CAST([" + strings.Join(cells, ", ") + "], 'Array(String)') AS cells"

	inRange := all(r.inProject, q.holds(q.timeColumn))
	rest := " WHERE " + all(inRange, q.rows, r.where(q.filter, q.filterColumns()))
	if len(q.groups) > 0 {
		groups := mapped(q.groups, func(c *result) string { return c.sql })
		rest += " GROUP BY " + strings.Join(groups, ", ") + " ORDER BY " + q.ordering()
	}

	// A join is added only if the statement uses one of its columns.
	from := q.table + " AS viewed FINAL"
	joins := q.joins(r, inRange)
	for _, prefix := range slices.Sorted(maps.Keys(joins)) {
		if strings.Contains(selected+rest, prefix) {
			from += " LEFT JOIN " + joins[prefix]
		}
	}
	return fmt.Sprintf("SELECT %s FROM %s%s LIMIT %d", selected, from, rest, limit)
}

// ordering ends with the groups, so that ties fall the same way each time.
func (q *metricsQuery) ordering() string {
	order := slices.Clone(q.orderBy)
	switch {
	case len(order) > 0:
	case q.series != nil:
		order = append(order, ordering{q.groups[len(q.groups)-1], "asc"})
	case !q.metrics[0].isHistogram:
		order = append(order, ordering{q.metrics[0], "desc"})
	}
	for _, group := range q.groups {
		order = append(order, ordering{group, "asc"})
	}
	return strings.Join(mapped(order, func(o *ordering) string { return o.sql + " " + o.direction }), ", ")
}

func (q *metricsQuery) show(found *metricsRow) object {
	row := object{}
	for i, c := range slices.Concat(q.groups, q.metrics) {
		row[c.name] = json.RawMessage(found.Cells[i])
		if c.name == timeDimension {
			row[c.name] = strings.Trim(found.Cells[i], `"`)
		}
	}
	return row
}

func (q *metricsQuery) emptyRow() object {
	row := object{}
	for _, group := range q.groups {
		row[group.name] = nil
	}
	for _, metric := range q.metrics {
		row[metric.name] = 0
		if metric.isHistogram {
			row[metric.name] = []any{}
		}
	}
	return row
}

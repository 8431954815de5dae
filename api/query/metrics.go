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
	if r.wrong != nil {
		return nil, r.wrong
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
	if q.series != nil && len(q.order) == 0 {
		rows = q.series.fill(rows, q.period, limit, q.emptyRow)
	}
	if len(rows) > maxBuckets {
		return nil, refuse(http.StatusBadRequest, "The series has more than the limit of %d rows. Choose a coarser granularity or a shorter range.", maxBuckets)
	}
	return object{"data": orEmpty(rows[:min(len(rows), limit)])}, nil
}

// metricsRow holds the JSON of each group and then of each metric.
type metricsRow struct {
	Cells []string `col:"cells"`
}

func (q *metricsQuery) statement(r *request, limit int) string {
	cells := mapped(slices.Concat(q.groups, q.metrics), func(c *result) string { return "ifNull(toJSONString(" + c.sql + "), 'null')" })
	selected := "CAST([" + strings.Join(cells, ", ") + "], 'Array(String)') AS cells"

	inRange := all(r.ours, q.holds(q.timeColumn))
	rest := " WHERE " + all(inRange, q.rows, r.where(q.filter, q.filterColumns()))
	if len(q.groups) > 0 {
		rest += " GROUP BY " + strings.Join(mapped(q.groups, func(c *result) string { return c.sql }), ", ") + " ORDER BY " + q.ordering()
	}

	from, joins := q.table+" AS viewed FINAL", q.joins(r, inRange)
	for _, prefix := range slices.Sorted(maps.Keys(joins)) {
		if strings.Contains(selected+rest, prefix) {
			from += " LEFT JOIN " + joins[prefix]
		}
	}
	return fmt.Sprintf("SELECT %s FROM %s%s LIMIT %d", selected, from, rest, limit)
}

// ordering ends with the groups, so that ties fall the same way each time.
func (q *metricsQuery) ordering() string {
	order := slices.Clone(q.order)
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
		if row[c.name] = json.RawMessage(found.Cells[i]); c.name == timeDimension {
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
		if row[metric.name] = 0; metric.isHistogram {
			row[metric.name] = []any{}
		}
	}
	return row
}

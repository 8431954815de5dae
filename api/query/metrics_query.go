package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

const maxMetrics = 20

// metricsQuery is the parameter query of /v2/metrics.
type metricsQuery struct {
	view
	period
	// groups are the dimensions and then the time, if it is a series.
	groups, metrics []result
	// traceKeys has the SQL for the key of each traceMetadata dimension, by the column that holds its value.
	traceKeys map[string]string
	series    *granularity
	// fillsBuckets says that a bucket without a group gets an empty row.
	fillsBuckets bool
	filter       filter.Filter
	// order has every group, so that ties fall the same way each time.
	order []ordering
	// after has a sort key for each step of the order. It is nil on the first page.
	after []any
	// rowLimit is 0 unless it was given.
	rowLimit int
}

// result is a column of the answer.
type result struct {
	name, sql string
	// kind is that of a group.
	kind                  filter.Kind
	isMetric, isHistogram bool
	// isUnbounded marks a group that can have a value for every row.
	isUnbounded bool
}

var aggregations = map[string]string{
	"count":     "count(%s)",
	"uniq":      "uniq(%s)",
	"sum":       "sum(%s)",
	"min":       "minOrNull(%s)",
	"max":       "maxOrNull(%s)",
	"avg":       "avg(%s)",
	"p50":       "quantile(0.5)(toFloat64(%s))",
	"p75":       "quantile(0.75)(toFloat64(%s))",
	"p90":       "quantile(0.9)(toFloat64(%s))",
	"p95":       "quantile(0.95)(toFloat64(%s))",
	"p99":       "quantile(0.99)(toFloat64(%s))",
	"histogram": "histogram({bins})(toFloat64(%s))",
}

// pick returns the key of options that a value of the query spells.
func pick[T any](r *request, what string, spelled jsonv.Value, options map[string]T) string {
	// Two keys of the metadata may differ only in their letter case.
	if _, isExact := options[spelled.Str()]; isExact {
		return spelled.Str()
	}
	names := slices.Sorted(maps.Keys(options))
	name, known := filter.Choose(spelled.Str(), names)
	if !known {
		r.reject("", "The %s %.60q is not one of %s.", what, spelled.Text(), strings.Join(names, ", "))
	}
	return name
}

func (r *request) items(query jsonv.Value, key string) []jsonv.Value {
	list := query.Get(key)
	if (list.IsSet() && list.Kind() != jsonv.Array) || len(list.Items()) > maxMetrics {
		r.reject("query", "must have an array of at most %d objects as its %s", maxMetrics, key)
		return nil
	}
	return list.Items()
}

func (r *request) setting(query jsonv.Value, key string, fallback, most int64) int {
	value := query.Get("config", key)
	n, whole := value.Int()
	if !value.IsSet() {
		n = fallback
	} else if !whole || n < 1 || n > most {
		r.reject("query", "must have a whole number from 1 to %d as its config.%s", most, key)
	}
	return int(n)
}

// metricsQuery returns the parsed query. If it rejects the request, the result is incomplete.
func (r *request) metricsQuery() (q metricsQuery) {
	query, err := jsonv.ParseWithin(r.Values.Get("query"), 10)
	if err != nil || query.Get("metrics").Kind() != jsonv.Array {
		r.reject("query", "must be a JSON object with view, metrics, fromTimestamp and toTimestamp")
	}
	q.view = views[pick(r, "view", query.Get("view"), views)]
	q.from = r.time("fromTimestamp", query.Get("fromTimestamp").Str())
	q.to = r.time("toTimestamp", query.Get("toTimestamp").Str())
	if q.from >= q.to {
		r.reject("fromTimestamp", "must be before toTimestamp")
	}
	if r.invalid != nil {
		return q
	}
	q.rowLimit = r.setting(query, "row_limit", 0, maxGroups)
	q.traceKeys = map[string]string{}
	for _, item := range r.items(query, "dimensions") {
		q.readDimension(r, item)
	}
	q.readMetrics(r, query)
	q.readSeries(r, query.Get("timeDimension"))
	q.readFilter(r, query.Get("filters"))
	q.readOrder(r, r.items(query, "orderBy"))
	// The SDKs' clients pass only the query, so the cursor may travel inside it.
	cursor := query.Get("cursor")
	if cursor.IsSet() && cursor.Kind() != jsonv.String {
		r.rejectCursor()
	}
	q.readPosition(r, cmp.Or(cursor.Str(), r.Values.Get("cursor")))
	if slices.ContainsFunc(q.groups, named("costType")) && slices.ContainsFunc(q.groups, named("usageType")) {
		r.reject("", "A query can be split by costType or by usageType, and not by both.")
	}
	return q
}

func named(name string) func(result) bool { return func(c result) bool { return c.name == name } }

// withResult adds a column, unless one has its name.
func withResult(results []result, c result) []result {
	if slices.ContainsFunc(results, named(c.name)) {
		return results
	}
	return append(results, c)
}

func (q *metricsQuery) groupBy(dimension string) {
	q.groups = withResult(q.groups, result{
		name:        dimension,
		sql:         q.grouping(dimension),
		kind:        q.dimensions[dimension].kind,
		isUnbounded: slices.Contains(unbounded, dimension),
	})
}

// readDimension takes a key of the metadata either as "key", as a filter has it, or after a dot in the field.
func (q *metricsQuery) readDimension(r *request, item jsonv.Value) {
	options := maps.Clone(q.dimensions)
	options[ownMetadata] = column{}
	options[traceMetadata] = column{}
	spelled, key, _ := strings.Cut(item.Get("field").Str(), ".")
	field := pick(r, "dimension", jsonv.NewString(spelled), options)
	if given := item.Get("key"); given.IsSet() && key == "" {
		key = given.Text()
	}
	takesKey := field == ownMetadata || field == traceMetadata
	switch {
	case takesKey && key == "":
		r.reject("", `The dimension %[1]s needs a key, as in {"field": "%[1]s.plan"}.`, field)
	case takesKey:
		q.groupByKey(r, field, key)
	case key != "":
		r.reject("", "The dimension %s takes no key.", field)
	default:
		q.groupBy(field)
	}
}

func (q *metricsQuery) groupByKey(r *request, field, key string) {
	value := q.metadataAt(r.parameters.Text(key))
	if field == traceMetadata {
		value = fmt.Sprintf("of_metadata_%d_value", len(q.traceKeys))
		q.traceKeys[value] = r.parameters.Text(key)
	}
	q.groups = withResult(q.groups, result{
		name: field + "." + key, sql: "nullIf(" + value + ", '')", kind: filter.TextColumn, isUnbounded: true,
	})
}

func (q *metricsQuery) readMetrics(r *request, query jsonv.Value) {
	bins := fmt.Sprint(r.setting(query, "bins", 10, 100))
	for _, item := range r.items(query, "metrics") {
		name := pick(r, "measure", item.Get("measure"), q.measures)
		aggregation := pick(r, "aggregation", item.Get("aggregation"), aggregations)
		m := q.measures[name]
		if m.isText && aggregation != "count" && aggregation != "uniq" {
			r.reject("", "The measure %s takes only count and uniq.", name)
		}
		if m.by != "" {
			q.groupBy(m.by)
		}
		sql := strings.NewReplacer("%s", m.sql, "{bins}", bins).Replace(aggregations[aggregation])
		q.metrics = withResult(q.metrics, result{
			name: aggregation + "_" + name, sql: sql, isMetric: true, isHistogram: aggregation == "histogram",
		})
	}
	if len(q.metrics) == 0 {
		q.metrics = []result{{name: "count", sql: "count()", isMetric: true}}
	}
}

func (q *metricsQuery) readSeries(r *request, given jsonv.Value) {
	if !given.IsSet() {
		return
	}
	options := maps.Clone(granularities)
	options["auto"] = autoGranularity(q.period)
	q.series = new(options[pick(r, "granularity", given.Get("granularity"), options)])
	bucket := result{name: timeDimension, sql: q.series.bucket(q.timeColumn), kind: filter.NumberColumn}
	q.groups = append(q.groups, bucket)
}

func (q *metricsQuery) readFilter(r *request, given jsonv.Value) {
	columns := q.filterColumns()
	f, err := filter.FromJSON(given)
	for i, c := range f {
		// Langfuse's dashboards call a view's own name scoreName or observationName.
		_, known := filter.Choose(c.Column, slices.Collect(maps.Keys(columns)))
		if !known && strings.HasSuffix(c.Column, "Name") {
			f[i].Column = "name"
		}
	}
	if err == nil {
		q.filter, err = filter.Bind(f, columns)
	}
	if err != nil {
		r.reject("", "%v", err)
	}
}

func (q *metricsQuery) readOrder(r *request, given []jsonv.Value) {
	options := map[string]result{}
	for _, c := range slices.Concat(q.groups, q.metrics) {
		if !c.isHistogram {
			options[c.name] = c
		}
	}
	for _, item := range given {
		direction := pick(r, "direction", item.Get("direction"), map[string]bool{"asc": true, "desc": true})
		field := pick(r, "field to order by", item.Get("field"), options)
		q.orderBy(options[field], direction)
	}
	switch {
	case len(given) > 0:
	case q.series != nil:
		q.orderBy(options[timeDimension], "asc")
		q.fillsBuckets = true
	case slices.ContainsFunc(q.groups, func(group result) bool { return group.isUnbounded }):
		// The order of the groups alone lets a client page through them.
	case !q.metrics[0].isHistogram:
		q.orderBy(q.metrics[0], "desc")
	}
	for _, group := range q.groups {
		q.orderBy(group, "asc")
	}
}

// orderBy adds a step to the order, unless it can decide nothing: the column has a step, or all the groups have.
func (q *metricsQuery) orderBy(c result, direction string) {
	isOrdered := func(c result) bool {
		return slices.ContainsFunc(q.order, func(o ordering) bool { return o.name == c.name })
	}
	if !isOrdered(c) && slices.ContainsFunc(q.groups, func(group result) bool { return !isOrdered(group) }) {
		q.order = append(q.order, ordering{c, direction})
	}
}

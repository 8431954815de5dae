package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

const (
	maxMetrics      = 20
	defaultRowLimit = 100
)

// metricsQuery is the parameter query of /v2/metrics.
type metricsQuery struct {
	view
	period
	// groups are the dimensions and then the time, if it is a series.
	groups, metrics []result
	series          *granularity
	filter          filter.Filter
	orderBy         []ordering
	// rowLimit is 0 unless it was given.
	rowLimit int
}

// result is a column of the answer.
type result struct {
	name, sql   string
	isHistogram bool
}

type ordering struct {
	result
	direction string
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
	q.rowLimit = r.setting(query, "row_limit", 0, 1000)
	for _, item := range r.items(query, "dimensions") {
		q.groupBy(pick(r, "dimension", item.Get("field"), q.dimensions))
	}
	q.readMetrics(r, query)
	q.readSeries(r, query.Get("timeDimension"))
	q.readFilter(r, query.Get("filters"))
	q.readOrderBy(r, r.items(query, "orderBy"))
	q.checkGroups(r)
	return q
}

func named(name string) func(result) bool { return func(c result) bool { return c.name == name } }

func (q *metricsQuery) groupBy(dimension string) {
	if !slices.ContainsFunc(q.groups, named(dimension)) {
		q.groups = append(q.groups, result{name: dimension, sql: q.grouping(dimension)})
	}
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
		q.metrics = append(q.metrics, result{aggregation + "_" + name, sql, aggregation == "histogram"})
	}
	if len(q.metrics) == 0 {
		q.metrics = []result{{name: "count", sql: "count()"}}
	}
}

func (q *metricsQuery) readSeries(r *request, given jsonv.Value) {
	if !given.IsSet() {
		return
	}
	options := maps.Clone(granularities)
	options["auto"] = autoGranularity(q.period)
	q.series = new(options[pick(r, "granularity", given.Get("granularity"), options)])
	q.groups = append(q.groups, result{name: timeDimension, sql: q.series.bucket(q.timeColumn)})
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

func (q *metricsQuery) readOrderBy(r *request, given []jsonv.Value) {
	options := map[string]result{}
	for _, c := range slices.Concat(q.groups, q.metrics) {
		if !c.isHistogram {
			options[c.name] = c
		}
	}
	for _, item := range given {
		direction := pick(r, "direction", item.Get("direction"), map[string]bool{"asc": true, "desc": true})
		field := pick(r, "field to order by", item.Get("field"), options)
		q.orderBy = append(q.orderBy, ordering{options[field], direction})
	}
}

func (q *metricsQuery) checkGroups(r *request) {
	if slices.ContainsFunc(q.groups, named("costType")) && slices.ContainsFunc(q.groups, named("usageType")) {
		r.reject("", "A query can be split by costType or by usageType, and not by both.")
	}
	for _, group := range q.groups {
		if slices.Contains(unbounded, group.name) && !q.isTopList() {
			r.reject("",
				"Grouping by %s needs config.row_limit, an orderBy that is desc by a metric, and no timeDimension.",
				group.name)
		}
	}
}

// isTopList reports whether the query is for a limited number of groups, those with the highest metrics.
func (q *metricsQuery) isTopList() bool {
	descends := false
	for _, o := range q.orderBy {
		if o.direction != "desc" {
			continue
		}
		if !slices.ContainsFunc(q.metrics, named(o.name)) {
			return false
		}
		descends = true
	}
	return descends && q.rowLimit > 0 && q.series == nil
}

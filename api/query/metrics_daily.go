package query

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/tracefold/tracefold/internal/rules/filter"
)

// The daily metrics count a trace on the day of its timestamp, and an observation on the day on which it starts.

type dailyMetrics struct {
	Date         string       `json:"date" col:"day"`
	Traces       uint64       `json:"countTraces" col:"day_traces"`
	Observations uint64       `json:"countObservations"`
	Cost         json.Number  `json:"totalCost"`
	Usage        []modelUsage `json:"usage"`
}

// modelUsage is that of one day. Its model is nil for the observations that name none.
type modelUsage struct {
	Date         string      `json:"-" col:"day"`
	Model        *string     `json:"model" col:"day_model"`
	Input        float64     `json:"inputUsage" col:"day_input"`
	Output       float64     `json:"outputUsage" col:"day_output"`
	Total        float64     `json:"totalUsage" col:"day_total"`
	Traces       uint64      `json:"countTraces" col:"day_traces"`
	Observations uint64      `json:"countObservations" col:"day_observations"`
	Cost         json.Number `json:"totalCost" col:"day_cost"`
}

func getDailyMetrics(ctx context.Context, r *request) (any, error) {
	r.maxRows = maxGroups
	meta := r.paging()
	ofTrace := slices.Concat(r.equal("userId"), r.anyOf("environment"), allOf("tags", r.list("tags")))
	for _, byName := range r.equal("traceName") {
		byName.Column = "name"
		ofTrace = append(ofTrace, byName)
	}
	inRange := r.between("timestamp", "fromTimestamp", "toTimestamp")
	when := periodOf(inRange, "timestamp")

	traceCounts, err := fetch[dailyMetrics](ctx, r, fmt.Sprintf(
		"SELECT toString(began) AS day, count() AS day_traces FROM (SELECT toDate(%s, 'UTC') AS began FROM %s) "+
			"GROUP BY began", traceTimestamp, r.tracesNear(when, slices.Concat(ofTrace, inRange))))
	if err != nil {
		return nil, err
	}
	usage, err := fetch[modelUsage](ctx, r, r.dailyUsage(when, ofTrace))
	if err != nil {
		return nil, err
	}
	days, err := joinDays(traceCounts, usage)
	meta.setTotal(len(days))
	days = days[min(meta.skipped(), len(days)):]
	return object{"data": orEmpty(days[:min(meta.Limit, len(days))]), "meta": meta}, err
}

// tracesNear returns the FROM clause of the traces that meet a filter and have a span in or near a period.
func (r *request) tracesNear(when period, f filter.Filter) string {
	return r.tracesWhere(f, traceColumns(when), when.widen(observationToTrace, observationToTrace))
}

// dailyUsage selects the modelUsage of the observations that start in a period, and whose traces meet a filter.
func (r *request) dailyUsage(when period, ofTrace filter.Filter) string {
	conditions := []string{
		r.inProject, when.holds("start_time"), "NOT " + isTraceSpan, r.where(r.anyOf("environment"), spanColumns),
	}
	if len(ofTrace) > 0 {
		conditions = append(conditions, "trace_id IN (SELECT trace_id FROM "+r.tracesNear(when, ofTrace)+")")
	}
	return fmt.Sprintf(`
		SELECT toString(toDate(start_time, 'UTC')) AS day, nullIf(provided_model_name, '') AS day_model,
			sum(%s) AS day_input, sum(%s) AS day_output, sum(%s) AS day_total, toString(sum(%s)) AS day_cost,
			uniqExact(trace_id) AS day_traces, count() AS day_observations
		FROM events FINAL WHERE %s GROUP BY toDate(start_time, 'UTC'), provided_model_name ORDER BY day_model`,
		tokens("input"), tokens("output"), tokens("total"), cost("total"), all(conditions...))
}

// joinDays returns the days that have a trace or an observation, newest first.
func joinDays(traceCounts []dailyMetrics, usage []modelUsage) ([]dailyMetrics, error) {
	days := map[string]dailyMetrics{}
	for _, day := range traceCounts {
		days[day.Date] = day
	}
	costs := map[string]decimal.Decimal{}
	for _, model := range usage {
		cost, err := decimal.NewFromString(model.Cost.String())
		if err != nil {
			return nil, err
		}
		costs[model.Date] = costs[model.Date].Add(cost)
		day := days[model.Date]
		day.Observations += model.Observations
		day.Usage = append(day.Usage, model)
		days[model.Date] = day
	}
	var joined []dailyMetrics
	for _, date := range slices.Backward(slices.Sorted(maps.Keys(days))) {
		day := days[date]
		day.Date = date
		day.Cost = json.Number(costs[date].String())
		day.Usage = orEmpty(day.Usage)
		joined = append(joined, day)
	}
	return joined, nil
}

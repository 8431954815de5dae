package query

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

var traceGroups = []string{"core", "io", "scores", "observations", "metrics"}

var errNoTrace = refuse(http.StatusNotFound, "The project has no trace with this id.")

// trace has the fields that are aggregated from a trace's spans.
type trace struct {
	ID          string   `col:"trace_id"`
	Timestamp   row.Time `col:"t_timestamp"`
	Name        string   `col:"t_name"`
	UserID      string   `col:"t_userId"`
	SessionID   string   `col:"t_sessionId"`
	Release     string   `col:"t_release"`
	Version     string   `col:"t_version"`
	Environment string   `col:"t_environment"`
	Tags        []string `col:"t_tags"`
	Public      bool     `col:"t_public"`
	Bookmarked  bool     `col:"t_bookmarked"`
	Level       string   `col:"t_level"`
	Latency     float64  `col:"t_latency"`
	Tokens      float64  `col:"t_totalTokens"`
	Cost        string   `col:"t_cost"`
	CreatedAt   row.Time `col:"t_created"`
	UpdatedAt   row.Time `col:"t_updated"`
	// First and Last are the least and greatest start of a span.
	First   row.Time `col:"t_first"`
	Last    row.Time `col:"t_last"`
	SpanIDs []string `col:"t_spans"`
	// TopID and SourceIDs name the spans that the content comes from.
	TopID     string   `col:"t_top"`
	SourceIDs []string `col:"t_sources"`
	// The console reads these in place of SpanIDs. Usage and Costs are JSON objects, by usage key.
	SpanCount uint64 `col:"t_count"`
	Usage     string `col:"t_usage"`
	Costs     string `col:"t_costs"`

	// spans and scores are those that were read.
	spans  []row.Event
	scores []row.Score
}

// traceSet is traces in the order of an answer.
type traceSet []trace

func traceID(t *trace) string { return t.ID }

func (set traceSet) byID() map[string]*trace {
	traces := make(map[string]*trace, len(set))
	for i := range set {
		traces[set[i].ID] = &set[i]
	}
	return traces
}

// inWantedTraces is the condition for the rows of the traces in wantedTraces.
const inWantedTraces = "trace_id IN wanted"

// wantedTraces returns a table of trace ids, which travels with a statement.
func wantedTraces(ids []string) clickhouse.Table {
	type wanted struct {
		ID string `col:"wanted_id"`
	}
	return clickhouse.NewTable("wanted", mapped(ids, func(id *string) wanted { return wanted{*id} }))
}

// loadedColumns are those of traceColumns that a trace has as fields.
var loadedColumns = []string{
	"timestamp", "name", "userId", "sessionId", "release", "version", "environment", "tags", "public", "bookmarked",
	"level", "latency", "totalTokens",
}

// loadTraces returns the traces that exist, in the order of ids. They begin in the period traces, and are made of the
// spans that start in the period spans.
func loadTraces(ctx context.Context, r *request, ids []string, traces, spans period) (traceSet, error) {
	lists := fmt.Sprintf("%s AS t_sources, arraySort(groupArrayIf(span_id, %s)) AS t_spans",
		traceSources, counted(traces))
	return aggregateTraces(ctx, r, ids, traces, spans, lists)
}

// aggregateTraces is loadTraces with more columns in place of those that grow with a trace.
func aggregateTraces(
	ctx context.Context, r *request, ids []string, traces, spans period, more string,
) (traceSet, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	columns := traceColumns(traces)
	selected := mapped(loadedColumns, func(name *string) string { return columns[*name].sql + " AS t_" + *name })
	sql := fmt.Sprintf(`
		SELECT trace_id, %s, %s AS t_top, toString(%s) AS t_cost,
			min(created_at) AS t_created, max(updated_at) AS t_updated,
			min(start_time) AS t_first, max(start_time) AS t_last, %s
		FROM events FINAL PREWHERE %s GROUP BY trace_id`,
		strings.Join(selected, ", "), ofTop("span_id"), columns["totalCost"].sql, more,
		all(r.inProject, spans.holds("start_time"), inWantedTraces))
	found, err := fetch[trace](ctx, r, sql, wantedTraces(ids))
	byID := traceSet(found).byID()
	var set traceSet
	for _, id := range ids {
		if t := byID[id]; t != nil {
			set = append(set, *t)
		}
	}
	return set, err
}

// readSpans gives each trace those of its spans that meet a condition, in order of their start.
func (set traceSet) readSpans(
	ctx context.Context, r *request, table, columns, condition string, tables ...clickhouse.Table,
) error {
	if len(set) == 0 {
		return nil
	}
	when := never
	for i := range set {
		when = when.including(set[i].First, set[i].Last)
	}
	sql := fmt.Sprintf("SELECT %s FROM %s FINAL PREWHERE %s WHERE %s ORDER BY start_time, span_id",
		columns, table, all(r.inProject, when.holds("start_time"), inWantedTraces), condition)
	spans, err := fetch[row.Event](ctx, r, sql, append(tables, wantedTraces(mapped(set, traceID)))...)
	byID := set.byID()
	for _, span := range spans {
		t := byID[span.TraceID]
		t.spans = append(t.spans, span)
	}
	return err
}

func (set traceSet) readScores(ctx context.Context, r *request, columns string, traces period) error {
	if len(set) == 0 {
		return nil
	}
	sql := fmt.Sprintf("SELECT %s FROM scores FINAL WHERE %s ORDER BY timestamp, id",
		columns, all(r.inProject, scoresV1.shown, scoresOfTraces(traces), inWantedTraces))
	scores, err := fetch[row.Score](ctx, r, sql, wantedTraces(mapped(set, traceID)))
	byID := set.byID()
	for _, score := range scores {
		t := byID[*score.TraceID]
		t.scores = append(t.scores, score)
	}
	return err
}

func (r *request) plainTrace(t *trace, withContent bool) object {
	var content traceContent
	if withContent {
		content = t.content()
	}
	return object{
		"id": t.ID, "projectId": r.ProjectID, "externalId": nil,
		"timestamp": jsonTime(t.Timestamp), "createdAt": jsonTime(t.CreatedAt), "updatedAt": jsonTime(t.UpdatedAt),
		"name": orNull(t.Name), "userId": orNull(t.UserID), "sessionId": orNull(t.SessionID),
		"release": orNull(t.Release), "version": orNull(t.Version), "environment": t.Environment,
		"tags": orEmpty(t.Tags), "public": t.Public, "bookmarked": t.Bookmarked,
		"input": parsed(content.input), "output": parsed(content.output), "metadata": nested(content.metadata),
	}
}

func (r *request) detailedTrace(t *trace, groups map[string]bool, observations, scores any) object {
	item := r.plainTrace(t, groups["io"])
	item["htmlPath"] = "/project/" + url.PathEscape(r.ProjectID) + "/traces/" + url.PathEscape(t.ID)
	item["scores"] = scores
	// Langfuse gives these values for the groups that were not chosen.
	maps.Copy(item, object{"observations": []string{}, "latency": -1, "totalCost": -1})
	if groups["observations"] {
		item["observations"] = observations
	}
	if groups["metrics"] {
		item["latency"] = t.Latency
		item["totalCost"] = json.Number(t.Cost)
	}
	return item
}

// findTraces returns the page of traces that the request names, and the period in which they must begin.
func findTraces(ctx context.Context, r *request) (set traceSet, meta paging, traces period, err error) {
	f := r.filter(traceColumns(always),
		r.equal("userId", "name", "sessionId", "version", "release"),
		r.anyOf("environment"),
		allOf("tags", r.list("tags")),
		r.between("timestamp", "fromTimestamp", "toTimestamp"),
	)
	traces = periodOf(f, "timestamp")
	columns := traceColumns(traces)
	// A span before the period shows that its trace began earlier, and a span after it still belongs to its trace.
	spans := traces.widen(observationToTrace, observationToTrace)
	page, meta, err := fetchPage[trace](ctx, r, "trace_id", r.tracesWhere(f, columns, spans), r.traceOrderBy(columns))
	if err == nil {
		set, err = loadTraces(ctx, r, mapped(page, traceID), traces, spans)
	}
	return set, meta, traces, err
}

func (r *request) traceOrderBy(columns map[string]column) string {
	fields := []string{"id", "timestamp", "name", "userId", "release", "version", "public", "bookmarked", "sessionId"}
	field, direction, _ := strings.Cut(cmp.Or(r.Values.Get("orderBy"), "timestamp.desc"), ".")
	field, knownField := filter.Choose(field, fields)
	direction, knownDirection := filter.Choose(direction, []string{"asc", "desc"})
	if !knownField || !knownDirection {
		r.reject("orderBy", "must be one of %s, followed by .asc or .desc", strings.Join(fields, ", "))
	}
	return fmt.Sprintf("%s %s, trace_id %[2]s", columns[field].sql, direction)
}

func listTraces(ctx context.Context, r *request) (any, error) {
	groups := r.groups(traceGroups, traceGroups...)
	set, meta, traces, err := findTraces(ctx, r)
	if err == nil && groups["io"] {
		err = set.readSources(ctx, r, "events")
	}
	if err == nil && groups["scores"] {
		err = set.readScores(ctx, r, "id, trace_id", traces)
	}
	items := mapped(set, func(t *trace) object {
		scoreIDs := mapped(t.scores, func(s *row.Score) string { return s.ID })
		return r.detailedTrace(t, groups, orEmpty(t.SpanIDs), scoreIDs)
	})
	return object{"meta": meta, "data": items}, err
}

// getTrace returns all of a trace, whatever the lookback windows.
func getTrace(ctx context.Context, r *request) (any, error) {
	groups := r.groups(traceGroups, traceGroups...)
	set, err := loadTraces(ctx, r, spellings(r.ID), always, always)
	if err != nil {
		return nil, err
	}
	if len(set) == 0 {
		return nil, errNoTrace
	}
	set = set[:1]
	switch {
	case groups["observations"]:
		err = set.readSpans(ctx, r, "events", observationColumns, all())
	case groups["io"]:
		err = set.readSources(ctx, r, "events")
	}
	if err == nil && groups["scores"] {
		err = set.readScores(ctx, r, scoreFields, always)
	}
	t := &set[0]
	observations := []*observation{}
	if groups["observations"] {
		r.countOutside(t)
		for i := range t.spans {
			if t.spans[i].SpanID != entity.RootPrefix+t.ID {
				observations = append(observations, withZeroPrices(r.observation(&t.spans[i])))
			}
		}
	}
	return r.detailedTrace(t, groups, observations, mapped(t.scores, showScore)), err
}

// spellings returns an id, followed by its lower case if it may be an OTLP id, since those are stored in lower case.
func spellings(id string) []string {
	lower := strings.ToLower(id)
	if lower != id && len(id) == 32 && strings.Trim(lower, "0123456789abcdef") == "" {
		return []string{id, lower}
	}
	return []string{id}
}

func withZeroPrices(o *observation) *observation {
	for _, price := range []**json.Number{&o.InputPrice, &o.OutputPrice, &o.TotalPrice} {
		if *price == nil {
			*price = new(json.Number("0"))
		}
	}
	return o
}

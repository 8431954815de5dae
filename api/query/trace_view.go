package query

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// The console reads a trace in pieces, none of which grows with the trace: its totals, pages of its tree, one span,
// and the content of that span. The question's id is the trace's.

const (
	// maxTreePage is the most spans in one page of a tree.
	maxTreePage = 25_000
	// maxViewedScores is the most scores that are shown of one trace or span.
	maxViewedScores = 1000
)

var errNoSpan = refuse(http.StatusNotFound, "The trace has no span with this id.")

func (r *request) inTrace(id string) string {
	return all(r.inProject, "trace_id = "+r.parameters.Text(id))
}

// ViewTrace returns a trace's totals and its own scores. If the parameter known is still the trace's revision, it
// returns only that.
func ViewTrace(ctx context.Context, r *request) (any, error) {
	id, revision, err := findRevision(ctx, r)
	if err != nil || revision == r.Values.Get("known") {
		return object{"revision": revision}, err
	}
	const sums = "toJSONString(sumMapIf(CAST(%s, 'Map(String, Float64)'), NOT " + isTraceSpan + "))"
	more := fmt.Sprintf("countIf(NOT %s) AS t_count, "+sums+" AS t_usage, "+sums+" AS t_costs",
		isTraceSpan, "usage_details", "cost_details")
	set, err := aggregateTraces(ctx, r, []string{id}, always, always, more)
	if err != nil {
		return nil, err
	}
	if len(set) == 0 {
		return nil, errNoTrace
	}
	answer := traceTotals(&set[0])
	answer["revision"] = revision
	answer["usageDetails"] = json.RawMessage(set[0].Usage)
	answer["costDetails"] = json.RawMessage(set[0].Costs)
	// A score of a span that has not come would be shown nowhere else.
	answer["scores"], err = viewScores(ctx, r, id, fmt.Sprintf(
		"ifNull(observation_id, '') = '' OR observation_id NOT IN (SELECT span_id FROM events WHERE %s)",
		all(r.inTrace(id), "NOT "+isTraceSpan)))
	return answer, err
}

// findRevision returns the trace's id as it is stored, and a text that changes whenever one of its spans or scores
// does.
func findRevision(ctx context.Context, r *request) (id, revision string, err error) {
	type digest struct {
		Spans    uint64 `col:"spans"`
		Revision string `col:"revision"`
	}
	for _, id := range spellings(r.ID) {
		found, err := fetch[digest](ctx, r, fmt.Sprintf(`
			SELECT count() AS spans, hex(sipHash64(sum(cityHash64(span_id, event_ts)),
				ifNull((SELECT sum(cityHash64(id, event_ts)) FROM scores FINAL WHERE %[1]s), 0))) AS revision
			FROM events FINAL PREWHERE %[1]s`, r.inTrace(id)))
		if err != nil {
			return "", "", err
		}
		if found[0].Spans > 0 {
			return id, found[0].Revision, nil
		}
	}
	return "", "", errNoTrace
}

func viewScores(ctx context.Context, r *request, traceID, condition string) ([]object, error) {
	scores, err := fetch[row.Score](ctx, r, fmt.Sprintf("SELECT %s FROM scores FINAL WHERE %s ORDER BY %s LIMIT %d",
		scoreFields, all(r.inTrace(traceID), scoresV1.shown, condition), newestScoreFirst, maxViewedScores))
	return mapped(scores, showScore), err
}

// treeSpan is what a line of the tree needs. Its times are in microseconds.
type treeSpan struct {
	ID       string `col:"span_id"        json:"id"`
	Parent   string `col:"parent_span_id" json:"parent"`
	Name     string `col:"short_name"     json:"name"`
	Type     string `col:"type"           json:"type"`
	Level    string `col:"level"          json:"level"`
	Model    string `col:"short_model"    json:"model,omitempty"`
	Start    int64  `col:"began"          json:"start"`
	Duration *int64 `col:"lasted"         json:"duration"`
}

// ViewSpans returns a page of a trace's spans, in order of their start.
func ViewSpans(ctx context.Context, r *request) (any, error) {
	limit := r.number("limit", maxTreePage, 1, maxTreePage)
	conditions := []string{r.inTrace(r.ID), "NOT " + isTraceSpan}
	if cursor := readCursor[spanCursor](r); cursor != nil {
		conditions = append(conditions, fmt.Sprintf("start_time >= %[1]s AND (start_time, span_id) > (%[1]s, %[2]s)",
			cursorTime(cursor.StartTime), r.parameters.Text(cursor.ID)))
	}
	spans, err := fetch[treeSpan](ctx, r, fmt.Sprintf(`
		SELECT span_id, parent_span_id, type, level,
			leftUTF8(name, %[1]d) AS short_name, leftUTF8(provided_model_name, %[1]d) AS short_model,
			toUnixTimestamp64Micro(start_time) AS began, %[2]s AS lasted
		FROM events FINAL PREWHERE %[3]s ORDER BY start_time, span_id LIMIT %[4]d`,
		cutAt, micros("start_time", "end_time"), all(conditions...), limit+1))
	if len(spans) <= limit {
		return object{"spans": orEmpty(spans)}, err
	}
	last := spans[limit-1]
	cursor := spanCursor{StartTime: row.Time(last.Start).Std(), ID: last.ID}
	return object{"spans": spans[:limit], "cursor": writeCursor(base64.RawURLEncoding, cursor)}, err
}

// findSpan returns the span that the parameter span names, with only the start of its input.
func findSpan(ctx context.Context, r *request) (*row.Event, error) {
	spans, err := fetch[row.Event](ctx, r, fmt.Sprintf(
		"SELECT %s, input, event_ts FROM events_truncated FINAL PREWHERE %s ORDER BY event_ts DESC LIMIT 1",
		headerColumns, all(r.inTrace(r.ID), "span_id = "+r.parameters.Text(r.Values.Get("span")))))
	if err != nil {
		return nil, err
	}
	if len(spans) == 0 {
		return nil, errNoSpan
	}
	return &spans[0], nil
}

// spanRevision names a span, and changes whenever the span does.
func spanRevision(e *row.Event) object {
	return object{"id": e.SpanID, "revision": strconv.FormatInt(int64(e.EventTS), 10)}
}

// ViewSpan returns a span without its content, its own scores, and the call before it.
func ViewSpan(ctx context.Context, r *request) (any, error) {
	e, err := findSpan(ctx, r)
	if err != nil {
		return nil, err
	}
	answer := spanRevision(e)
	if answer["before"], err = callBefore(ctx, r, e); err != nil {
		return nil, err
	}
	e.Input = ""
	answer["span"] = r.observation(e)
	answer["scores"], err = viewScores(ctx, r, r.ID, "observation_id = "+r.parameters.Text(e.SpanID))
	return answer, err
}

// callBefore returns the span whose conversation e most likely continues, or nil. It began and ended earlier, so it is
// not around e. Where several agents take turns, the start of the input tells their conversations apart.
func callBefore(ctx context.Context, r *request, e *row.Event) (object, error) {
	if e.Input == "" {
		return nil, nil
	}
	end := row.MaxTime
	if e.EndTime != nil {
		end = *e.EndTime
	}
	sameName := "name = " + r.parameters.Text(e.Name)
	earlier := all(r.inTrace(r.ID), "type = "+r.parameters.Text(e.Type), "type = 'GENERATION' OR "+sameName,
		"start_time < "+clickhouse.Time(e.StartTime), "ifNull(end_time, start_time) < "+clickhouse.Time(end))
	spans, err := fetch[row.Event](ctx, r, fmt.Sprintf(`
		SELECT span_id, event_ts FROM events_truncated FINAL PREWHERE %s WHERE %s
		ORDER BY input = %s DESC, %s DESC, start_time DESC LIMIT 1`,
		r.inTrace(r.ID), earlier, r.parameters.Text(e.Input), sameName))
	if len(spans) == 0 {
		return nil, err
	}
	return spanRevision(&spans[0]), nil
}

// ViewContent returns the input and output, as they are stored, and the metadata of the span that the parameter span
// names, or else of the trace.
func ViewContent(ctx context.Context, r *request) (any, error) {
	read := contentOfSpan
	if r.Values.Get("span") == "" {
		read = contentOfTrace
	}
	content, err := read(ctx, r)
	return object{"input": content.input, "output": content.output, "metadata": nested(content.metadata)}, err
}

func contentOfSpan(ctx context.Context, r *request) (traceContent, error) {
	e, err := findSpan(ctx, r)
	if err != nil {
		return traceContent{}, err
	}
	spans, err := spansAt(ctx, r, []row.SpanKey{e.Key()}, contentColumns, all())
	if err != nil {
		return traceContent{}, err
	}
	if len(spans) == 0 {
		return traceContent{}, errNoSpan
	}
	metadata, _ := metadataOf(&spans[0])
	return traceContent{spans[0].Input, spans[0].Output, metadata}, nil
}

// contentOfTrace reads the sources cut short at first, and then only those whole that give the trace something.
func contentOfTrace(ctx context.Context, r *request) (traceContent, error) {
	set, err := fetch[trace](ctx, r, fmt.Sprintf(`
		SELECT trace_id, %s AS t_top, %s, min(start_time) AS t_first, max(start_time) AS t_last
		FROM events FINAL PREWHERE %s GROUP BY trace_id`, ofTop("span_id"), fewSources, r.inTrace(r.ID)))
	if err == nil {
		err = traceSet(set).readSources(ctx, r, "events_truncated")
	}
	if err != nil {
		return traceContent{}, err
	}
	if len(set) == 0 {
		return traceContent{}, errNoTrace
	}
	t := &set[0]
	t.spans, err = spansAt(ctx, r, t.contributors(), sourceColumns, all())
	return t.content(), err
}

// contributors returns the spans from which the content takes something. To find them, it puts each span's id in place
// of its texts, and sees which ids come out.
func (t *trace) contributors() (keys []row.SpanKey) {
	// With this prefix, no id reads as JSON.
	const prefix = "#"
	for i := range t.spans {
		e := &t.spans[i]
		sign := func(text *string) {
			if *text != "" {
				*text = prefix + e.SpanID
			}
		}
		sign(&e.Input)
		sign(&e.Output)
		for j := range e.MetadataValues {
			e.MetadataValues[j] = prefix + e.SpanID
		}
	}
	content := t.content()
	used := map[any]bool{content.input: true, content.output: true}
	for _, value := range flat(content.metadata) {
		used[value] = true
	}
	for i := range t.spans {
		if e := &t.spans[i]; used[prefix+e.SpanID] {
			keys = append(keys, e.Key())
		}
	}
	return keys
}

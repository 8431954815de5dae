package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

const (
	// pageRows bounds the ids that are in memory.
	pageRows = 50_000
	// spansPerPointer keeps a pointer within Kafka's limit, even with the longest ids.
	spansPerPointer = 500
)

// RepriceRequest asks for calls that started in a period. It needs at least one of Model, All and Unpriced.
type RepriceRequest struct {
	// Model is a name that clients sent, or the id or name of a model with prices.
	Model string `json:"model"`
	// All asks for the calls of every model, and for those without one.
	All bool `json:"all"`
	// Unpriced leaves out the calls that have a cost. Since no cost is replaced then, the period may be left open.
	Unpriced bool `json:"unpriced"`
	// Project is an id or a name. Without it, all projects are repriced.
	Project string `json:"project"`
	Period
}

// Check refuses a request that chooses no calls or has a wrong period, and else returns the period.
func (r RepriceRequest) Check(now time.Time) (from, to time.Time, err error) {
	named := r.Model != ""
	switch {
	case named && r.All:
		return from, to, invalidf("name a model or ask for all, not both")
	case !named && !r.All && !r.Unpriced:
		return from, to, invalidf("name a model, or ask for all calls or for the unpriced ones")
	case r.Unpriced:
		r.From = cmp.Or(r.From, row.MinTime.Std().Format(time.RFC3339))
		r.To = cmp.Or(r.To, row.MaxTime.Std().Format(time.RFC3339))
	case r.From == "" || r.To == "":
		return from, to, invalidf("give both from and to, since the costs in that period are replaced")
	}
	return r.resolve(now)
}

// Repriced is what a repricing did.
type Repriced struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Spans counts the rows of events_full that came by OTLP. The others follow their Observations.
	Spans        int64 `json:"spans"`
	Observations int64 `json:"observations"`
	// Paused are the ids of the projects whose rows are repriced only once they are resumed.
	Paused []string `json:"paused,omitempty"`
}

// priced is a table with model calls.
type priced struct {
	table, kind string
	// These are SQL expressions: the model's name as it was sent, the id of the model that priced the call, and the
	// ids of the entity and of the span within it.
	name, modelID, entityID, spanID string
	// condition is SQL that picks the rows to reprice.
	condition string
}

var pricedTables = []priced{
	{
		table: row.EventsFull, kind: avro.KindSpans,
		name: "provided_model_name", modelID: "model_id", entityID: "trace_id", spanID: "span_id",
		condition: "NOT endsWith(source, 'dual-write')",
	},
	{
		table: row.Observations, kind: avro.KindObservation,
		name: "ifNull(provided_model_name, '')", modelID: "ifNull(internal_model_id, '')", entityID: "id", spanID: "''",
		condition: "1",
	},
}

// withoutCost narrows the table to the rows that have no cost. It reads with FINAL, because an older version of a row
// may have none where the live one does.
func (t priced) withoutCost() priced {
	t.table += " FINAL"
	t.condition += " AND empty(cost_details)"
	return t
}

// isCall holds for every row that pricing can change.
func (t priced) isCall() string {
	return fmt.Sprintf("(%s != '' OR notEmpty(provided_usage_details) OR notEmpty(usage_details) OR "+
		"notEmpty(provided_cost_details) OR notEmpty(cost_details))", t.name)
}

// selection is the rows of one project and table that are to be repriced.
type selection struct {
	priced
	projectID string
	choice
	// windows divide them by start time, into about a page each.
	windows []window
}

type window struct {
	from, to time.Time
	rows     int64
}

// Reprice has the processor work out the costs of stored rows again, at today's prices, and returns once they are
// stored and propagated. It calls report often, on the caller's goroutine. After an interruption, run it again.
func (s Service) Reprice(ctx context.Context, request RepriceRequest, report func(Progress)) (Repriced, error) {
	from, to, err := request.Check(time.Now())
	if err != nil {
		return Repriced{}, err
	}
	result := Repriced{From: from, To: to}
	f := &feed{Service: s, report: report}
	selections, err := s.selectRows(ctx, request, window{from: from, to: to})
	if err != nil {
		return result, err
	}
	for _, sel := range selections {
		for _, w := range sel.windows {
			f.Total += w.rows
		}
	}
	telemetry.Audit(ctx, s.Log, "reprice", "model", request.Model, "unpriced", request.Unpriced,
		"project", request.Project, "from", from, "to", to, "rows", f.Total)
	f.setPhase(Sending)
	for _, sel := range selections {
		before := f.Scanned
		for _, w := range sel.windows {
			if err := sel.send(ctx, f, w); err != nil {
				return result, err
			}
		}
		if sel.kind == avro.KindSpans {
			result.Spans += f.Scanned - before
		} else {
			result.Observations += f.Scanned - before
		}
	}
	if err := f.finish(ctx); err != nil {
		return result, err
	}
	for _, sel := range selections {
		if s.Catalog.Tenant(sel.projectID).Paused && !slices.Contains(result.Paused, sel.projectID) {
			result.Paused = append(result.Paused, sel.projectID)
		}
	}
	f.setPhase(Done)
	return result, nil
}

func (s Service) selectRows(
	ctx context.Context, request RepriceRequest, whole window,
) (selections []selection, err error) {
	var only catalog.Project
	if request.Project == "" {
		err = s.Catalog.Sync(ctx)
	} else {
		only, err = s.project(ctx, request.Project)
	}
	if err != nil {
		return nil, err
	}
	for _, table := range pricedTables {
		if request.Unpriced {
			table = table.withoutCost()
		}
		used, err := table.usedModels(ctx, s.ClickHouse, only.ID, whole)
		if err != nil {
			return nil, err
		}
		// The tables may be shared with projects that are not ours.
		for _, project := range s.Catalog.Projects.All() {
			models := choose(s.Catalog.Prices(), project.ID, request.Model, used[project.ID], whole)
			sel := selection{priced: table, projectID: project.ID, choice: models}
			if sel.isEmpty() {
				continue
			}
			sel.windows, err = sel.divide(ctx, s.ClickHouse, whole)
			if err != nil {
				return nil, err
			}
			selections = append(selections, sel)
		}
	}
	return selections, nil
}

func (t priced) within(w window) string {
	return fmt.Sprintf("start_time >= %s AND start_time < %s AND is_deleted = 0 AND %s",
		clickhouse.Time(w.from.UnixMicro()), clickhouse.Time(w.to.UnixMicro()), t.condition)
}

func (t priced) usedModels(
	ctx context.Context, db *clickhouse.Client, projectID string, w window,
) (map[string][]usedModel, error) {
	query := fmt.Sprintf("SELECT DISTINCT project_id, %s AS sent, %s AS matched FROM %s WHERE %s AND %s",
		t.name, t.modelID, t.table, t.within(w), t.isCall())
	if projectID != "" {
		query += " AND project_id = " + clickhouse.Quote(projectID)
	}
	rows, err := clickhouse.Select[usedModel](ctx, db, query)
	if err != nil {
		return nil, fmt.Errorf("list the models in %s: %w", t.table, err)
	}
	used := map[string][]usedModel{}
	for _, model := range rows {
		used[model.ProjectID] = append(used[model.ProjectID], model)
	}
	return used, nil
}

// query runs a SELECT over the selection's rows in a window. rest follows the condition.
func query[T any](
	ctx context.Context, db *clickhouse.Client, sel selection, w window, columns, rest string,
) ([]T, error) {
	chosen := fmt.Sprintf("(%s IN chosen_names OR %s IN chosen_ids)", sel.name, sel.modelID)
	if sel.all {
		chosen = sel.isCall()
	}
	rows, err := clickhouse.Select[T](ctx, db, fmt.Sprintf("SELECT %s FROM %s WHERE project_id = %s AND %s AND %s %s",
		columns, sel.table, clickhouse.Quote(sel.projectID), sel.within(w), chosen, rest),
		clickhouse.NewTable("chosen_names", sel.names), clickhouse.NewTable("chosen_ids", sel.ids))
	if err != nil {
		return nil, fmt.Errorf("find the rows in %s: %w", sel.table, err)
	}
	return rows, nil
}

// minute is the calls that started in one minute. First is the earliest start, in microseconds.
type minute struct {
	First int64  `col:"first"`
	Rows  uint64 `col:"calls"`
}

func (sel selection) divide(ctx context.Context, db *clickhouse.Client, whole window) ([]window, error) {
	columns := "min(toUnixTimestamp64Micro(start_time)) AS first, " +
		fmt.Sprintf("uniq(%s, %s) AS calls", sel.entityID, sel.spanID)
	const byMinute = "GROUP BY intDiv(toUnixTimestamp64Milli(start_time), 60000) ORDER BY first"
	minutes, err := query[minute](ctx, db, sel, whole, columns, byMinute)
	return windowsOf(minutes, whole.to), err
}

// windowsOf joins minutes into windows of less than a page, unless one minute alone has more. No time is left out
// between the first call and end.
func windowsOf(minutes []minute, end time.Time) (windows []window) {
	for _, m := range minutes {
		last := len(windows) - 1
		if last >= 0 && windows[last].rows+int64(m.Rows) < pageRows {
			windows[last].rows += int64(m.Rows)
			continue
		}
		start := time.UnixMicro(m.First)
		if last >= 0 {
			windows[last].to = start
		}
		windows = append(windows, window{from: start, to: end, rows: int64(m.Rows)})
	}
	return windows
}

// call names a row. An observation has no span id.
type call struct {
	EntityID string `col:"entity"`
	SpanID   string `col:"span"`
}

func (sel selection) send(ctx context.Context, f *feed, w window) error {
	columns := fmt.Sprintf("DISTINCT %s AS entity, %s AS span", sel.entityID, sel.spanID)
	var after call
	for {
		nextPage := fmt.Sprintf("AND (entity, span) > (%s, %s) ORDER BY entity, span LIMIT %d",
			clickhouse.Quote(after.EntityID), clickhouse.Quote(after.SpanID), pageRows)
		page, err := query[call](ctx, f.ClickHouse, sel, w, columns, nextPage)
		if err != nil {
			return err
		}
		for rest := page; len(rest) > 0; {
			p, count := sel.firstPointer(rest)
			rest = rest[count:]
			f.Scanned += int64(count)
			// The total is an estimate, and rows keep coming.
			f.Total = max(f.Total, f.Scanned)
			if full := f.add(p, count); full {
				if err := f.flush(ctx); err != nil {
					return err
				}
			}
		}
		if len(page) < pageRows {
			return nil
		}
		after = page[len(page)-1]
	}
}

// firstPointer returns a pointer for the leading calls that belong to one entity, and how many it covers.
func (sel selection) firstPointer(calls []call) (p avro.Pointer, count int) {
	p = avro.Pointer{
		ProjectID: sel.projectID, Kind: sel.kind, EntityID: calls[0].EntityID, Arrival: row.TimeOf(time.Now()),
	}
	for count < min(len(calls), spansPerPointer) && calls[count].EntityID == p.EntityID {
		if sel.kind == avro.KindSpans {
			p.Reprice = append(p.Reprice, calls[count].SpanID)
		}
		count++
	}
	return p, count
}

package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/telemetry"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

const (
	// pageRows bounds the ids that are in hand.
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

// priced is a table with model calls. Its other fields are SQL.
type priced struct {
	table, kind                       string
	name, modelID, entityID, part, is string
}

var pricedTables = []priced{
	{row.EventsFull, avro.KindSpans, "provided_model_name", "model_id", "trace_id", "span_id", "NOT endsWith(source, 'dual-write')"},
	{row.Observations, avro.KindObservation, "ifNull(provided_model_name, '')", "ifNull(internal_model_id, '')", "id", "''", "1"},
}

// withoutCost narrows the table to the rows that have no cost. It reads with FINAL, because an older version of a row
// may have none where the live one does.
func (t priced) withoutCost() priced {
	t.table += " FINAL"
	t.is += " AND empty(cost_details)"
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
	result, f := Repriced{From: from, To: to}, &feed{Service: s, report: report}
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
	f.enter(Sending)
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
	f.enter(Done)
	return result, nil
}

func (s Service) selectRows(ctx context.Context, request RepriceRequest, whole window) (selections []selection, err error) {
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
			sel := selection{priced: table, projectID: project.ID, choice: choose(s.Catalog.Prices(), project.ID, request.Model, used[project.ID], whole)}
			if sel.isEmpty() {
				continue
			}
			if sel.windows, err = sel.divide(ctx, s.ClickHouse, whole); err != nil {
				return nil, err
			}
			selections = append(selections, sel)
		}
	}
	return selections, nil
}

func (t priced) within(w window) string {
	return fmt.Sprintf("start_time >= %s AND start_time < %s AND is_deleted = 0 AND %s",
		clickhouse.Time(w.from.UnixMicro()), clickhouse.Time(w.to.UnixMicro()), t.is)
}

func (t priced) usedModels(ctx context.Context, db *clickhouse.Client, projectID string, w window) (map[string][]usedModel, error) {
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
func query[T any](ctx context.Context, db *clickhouse.Client, sel selection, w window, columns, rest string) ([]T, error) {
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

func (sel selection) divide(ctx context.Context, db *clickhouse.Client, whole window) (windows []window, err error) {
	minutes, err := query[struct {
		First int64  `col:"first"`
		Rows  uint64 `col:"calls"`
	}](ctx, db, sel, whole, fmt.Sprintf("min(toUnixTimestamp64Micro(start_time)) AS first, uniq(%s, %s) AS calls", sel.entityID, sel.part),
		"GROUP BY intDiv(toUnixTimestamp64Milli(start_time), 60000) ORDER BY first")
	for _, minute := range minutes {
		if n := len(windows); n == 0 || windows[n-1].rows+int64(minute.Rows) >= pageRows {
			windows = append(windows, window{from: time.UnixMicro(minute.First), to: whole.to})
			if n > 0 {
				windows[n-1].to = windows[n].from
			}
		}
		windows[len(windows)-1].rows += int64(minute.Rows)
	}
	return windows, err
}

func (sel selection) send(ctx context.Context, f *feed, w window) error {
	type call struct {
		Entity string `col:"entity"`
		Part   string `col:"part"`
	}
	for after := (call{}); ; {
		page, err := query[call](ctx, f.ClickHouse, sel, w, fmt.Sprintf("DISTINCT %s AS entity, %s AS part", sel.entityID, sel.part),
			fmt.Sprintf("AND (entity, part) > (%s, %s) ORDER BY entity, part LIMIT %d", clickhouse.Quote(after.Entity), clickhouse.Quote(after.Part), pageRows))
		if err != nil {
			return err
		}
		for rest := page; len(rest) > 0; {
			p := avro.Pointer{ProjectID: sel.projectID, Kind: sel.kind, EntityID: rest[0].Entity, Arrival: row.TimeOf(time.Now())}
			count := 0
			for ; count < min(len(rest), spansPerPointer) && rest[count].Entity == p.EntityID; count++ {
				if sel.kind == avro.KindSpans {
					p.Reprice = append(p.Reprice, rest[count].Part)
				}
			}
			rest, f.Scanned = rest[count:], f.Scanned+int64(count)
			// The total is an estimate, and rows keep coming.
			if f.Total = max(f.Total, f.Scanned); f.add(p, count) {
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

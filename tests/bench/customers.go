package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"runtime"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

const (
	// Each user has a trace on every day, so the report has as many rows as these figures allow.
	customerSpans = 1_000_000
	customerUsers = 10_000
	customerDays  = 30
	// customerParts is the number of inserts, which merge as they like.
	customerParts = 10
	// One span in repricedEvery has a second version, which no merge has reached when the reports are read.
	repricedEvery = 50
	reportSamples = 5

	wholeReport = "cost by user and day, in one answer"
)

var customersScenario = scenario{
	name: "customers", about: "the daily cost of 10,000 users over a month, from a million spans", runs: 1,
	marks: []mark{under(wholeReport, 1000)},
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onInstallation(nil, func(inst *installation) error {
			spans, users := b.scaled(customerSpans), b.scaled(customerUsers)
			if err := inst.storeCustomers(ctx, spans, users); err != nil {
				return err
			}
			f.add("stored", "spans", float64(spans))
			f.add("rows in the report", "rows", float64(users*customerDays))
			return inst.timeReports(ctx, f, spans, users*customerDays)
		})
	},
}

// customerRows takes the project, the users, the days, the version and a source of numbers. Three spans make a trace.
// A span costs as many millionths of a dollar as spanCost says.
const customerRows = `
	INSERT INTO events_full (project_id, trace_id, span_id, parent_span_id, start_time, end_time, name, type, source,
		user_id, session_id, provided_model_name, usage_details, cost_details, metadata_names, metadata_values,
		event_ts)
	WITH intDiv(number, 3) AS trace, trace %% %[2]d AS user, intDiv(trace, %[2]d) %% %[3]d AS day,
		toDateTime64('2026-03-01', 6, 'UTC') + toIntervalSecond(day * 86400 + cityHash64(trace) %% 86000) AS began,
		toDecimal64(number %% 1000 * %[4]d, 12) / 1000000 AS cost
	SELECT %[1]s, lower(hex(sipHash128(trace))), lower(hex(sipHash64(number))),
		if(number %% 3 = 0, '', lower(hex(sipHash64(trace * 3)))), began, began + toIntervalSecond(2),
		'call', 'GENERATION', 'otel', toString(reinterpretAsUUID(sipHash128(user))), toString(trace),
		concat('model-', toString(number %% 5)), map('input', 900, 'output', 100, 'total', 1000),
		map('input', cost / 2, 'output', cost / 2, 'total', cost),
		['region', 'customer'], ['eu', concat('customer-', toString(user))], %[4]d
	FROM %[5]s`

func spanCost(number int) int {
	if number%repricedEvery == 0 {
		return number % 1000 * 2
	}
	return number % 1000
}

func (inst *installation) storeCustomers(ctx context.Context, spans, users int) error {
	insert := func(version int, numbers string) string {
		return fmt.Sprintf(customerRows, clickhouse.Quote(inst.Project.ID), users, customerDays, version, numbers)
	}
	// Nothing reads the text indexes, and merging them would take most of the scenario's time.
	statements := []string{"SYSTEM STOP MERGES events_full"}
	for part := range customerParts {
		from, to := part*spans/customerParts, (part+1)*spans/customerParts
		statements = append(statements, insert(1, fmt.Sprintf("numbers(%d, %d)", from, to-from)))
	}
	if err := inst.execute(ctx, statements...); err != nil {
		return err
	}
	if err := inst.awaitMerges(ctx); err != nil {
		return err
	}
	repriced := fmt.Sprintf("numbers(%d) WHERE number %% %d = 0", spans, repricedEvery)
	return inst.execute(ctx, "SYSTEM STOP MERGES events_core", insert(2, repriced))
}

func (inst *installation) timeReports(ctx context.Context, f *figures, spans, groups int) error {
	want := costReport{rows: groups}
	for number := range spans {
		want.cost = want.cost.Add(decimal.New(int64(spanCost(number)), -6))
	}
	for _, report := range []struct {
		name, dimension string
		rowLimit        int
		firstPageOnly   bool
	}{
		{wholeReport, "userId", 0, false},
		{"the same in pages of 100,000", "userId", 100_000, false},
		{"its first page of 1,000", "userId", 1000, true},
		{"by a key of the span's metadata, in one answer", "metadata.customer", 0, false},
		{"by a key of the trace's metadata, in one answer", "traceMetadata.customer", 0, false},
	} {
		var took, cpu timings
		for range reportSamples {
			got, err := inst.readCosts(ctx, report.dimension, report.rowLimit, report.firstPageOnly)
			if err != nil {
				return fmt.Errorf("%s: %w", report.name, err)
			}
			if !report.firstPageOnly && (got.rows != want.rows || !got.cost.Equal(want.cost)) {
				return fmt.Errorf("%s: %d rows cost %s, and %d should cost %s",
					report.name, got.rows, got.cost, want.rows, want.cost)
			}
			took.add(got.took)
			cpu.add(got.cpu)
		}
		f.add(report.name, "ms", took.millis(50))
		f.add(report.name+": CPU", "ms", cpu.millis(50))
	}
	daily, err := inst.timeRead(ctx, "/metrics/daily")
	f.add("/metrics/daily", "ms", daily)
	return err
}

type costReport struct {
	rows int
	cost decimal.Decimal
	// took runs from each request to the last byte of its answer. It leaves out the client's parsing.
	took time.Duration
	// cpu is that of the pipeline and ClickHouse.
	cpu time.Duration
}

// readCosts asks for the month's cost by day and a dimension. A rowLimit of 0 sets none.
func (inst *installation) readCosts(
	ctx context.Context, dimension string, rowLimit int, firstPageOnly bool,
) (report costReport, err error) {
	config := "{}"
	if rowLimit > 0 {
		config = fmt.Sprintf(`{"row_limit":%d}`, rowLimit)
	}
	path := "/api/public/v2/metrics?query=" + url.QueryEscape(fmt.Sprintf(`{"view":"observations",
		"fromTimestamp":"2026-03-01","toTimestamp":"2026-03-31","timeDimension":{"granularity":"day"},
		"dimensions":[{"field":%q}],"metrics":[{"measure":"totalCost","aggregation":"sum"}],"config":%s}`,
		dimension, config))
	for cursor := ""; ; {
		// The garbage of parsing the last answer must not take a core from the next.
		runtime.GC()
		var answer []byte
		used, err := inst.measure(func() (err error) {
			answer, err = inst.first.call(ctx, http.MethodGet, path+"&cursor="+cursor, "", nil, http.StatusOK)
			return err
		})
		report.took += used.took
		report.cpu += used.cpu()
		var page struct {
			Data []struct {
				Cost decimal.Decimal `json:"sum_totalCost"`
			}
			Meta struct{ Cursor string }
		}
		if err == nil {
			err = json.Unmarshal(answer, &page)
		}
		report.rows += len(page.Data)
		for _, group := range page.Data {
			report.cost = report.cost.Add(group.Cost)
		}
		cursor = page.Meta.Cursor
		if err != nil || cursor == "" || firstPageOnly {
			return report, err
		}
	}
}

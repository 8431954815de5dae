package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/internal/base/row"
)

const (
	// readProcesses send 20,000 spans, which are copied until they are there readCopies times.
	readProcesses = 103
	readCopies    = 50
	// copySeconds is how much older each copy is than the one before, as in a project that sends 100 spans a second.
	copySeconds = 200
	readSamples = 11

	readPage  = "/v2/observations"
	readTrace = "/traces/:id"
	readRise  = " rises"
)

// idColumns says where the ids for each route are found.
var idColumns = map[string]struct{ column, table string }{
	readTrace:           {"trace_id", row.EventsCore},
	"/sessions/:id":     {"session_id", row.EventsCore},
	"/observations/:id": {"span_id", row.EventsCore},
	"/scores/:id":       {"id", row.Scores},
	"/v2/scores/:id":    {"id", row.Scores},
}

// reads returns the path of each read by its name: every route as it is, and some with parameters too.
func reads() map[string]string {
	paths := map[string]string{}
	for route := range query.Routes {
		paths[route] = route
	}
	paths["/v2/metrics"] += "?query=" + url.QueryEscape(`{"view":"observations",
		"fromTimestamp":"1d","toTimestamp":"now",
		"dimensions":[{"field":"providedModelName"}],"metrics":[{"measure":"totalCost","aggregation":"sum"},
		{"measure":"latency","aggregation":"p95"}]}`)
	paths[readPage+" with input and output"] = readPage + "?fields=basic,io,metadata,usage"
	paths[readPage+" with a word in the input"] = readPage + "?filter=" +
		url.QueryEscape(`[{"type":"string","column":"input","operator":"matches","value":"user7"}]`)
	paths["/traces of the last 10 minutes"] = "/traces?fromTimestamp=10m"
	paths["/sessions of the last 10 minutes"] = "/sessions?fromTimestamp=10m"
	paths["/observations of the last 10 minutes"] = "/observations?fromStartTime=10m"
	return paths
}

var readsScenario = scenario{
	name: "reads", about: "every read route on 100,000 agent spans, and on a million", runs: 1,
	marks: []mark{
		under(readPage, 100), under(readTrace, 100), under(readPage+readRise, 2), under(readTrace+readRise, 2),
	},
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onInstallation(nil, func(inst *installation) error {
			if err := b.sendOriginals(ctx, inst); err != nil {
				return err
			}
			few, err := inst.copyAndRead(ctx, 1, readCopies/growthFactor)
			if err != nil {
				return err
			}
			many, err := inst.copyAndRead(ctx, readCopies/growthFactor, readCopies)
			f.add("stored", "spans", float64(readCopies*inst.spans()))
			for _, name := range slices.Sorted(maps.Keys(many)) {
				f.add(name+", on a tenth", "ms", few[name])
				f.add(name, "ms", many[name])
				f.add(name+readRise, "times", ratio(many[name], few[name]))
			}
			return err
		})
	},
}

// sendOriginals stores the spans that are to be copied, and a score for each trace.
func (b *bench) sendOriginals(ctx context.Context, inst *installation) error {
	agents := b.newFleet(inst.tenants, b.scaled(readProcesses), agentTurns, usualShape)
	if err := inst.agentBurst(ctx, agents); err != nil {
		return err
	}
	if err := inst.finish(ctx); err != nil {
		return err
	}
	return inst.execute(ctx,
		`INSERT INTO scores (id, timestamp, project_id, trace_id, name, value, source, data_type, event_ts)
			SELECT span_id, start_time, project_id, trace_id, 'helpful', rand() % 5, 'API', 'NUMERIC', now()
			FROM events_core WHERE parent_span_id = ''`,
		"CREATE TABLE original_spans ENGINE = Memory AS SELECT * FROM events_full",
		"CREATE TABLE original_scores ENGINE = Memory AS SELECT * FROM scores",
		// Merging 9 GB would take many minutes. Each copy stays one part, and gets all its indexes as it is inserted.
		"SYSTEM STOP MERGES events_full")
}

// copyAndRead adds the copies from one number to before another, and returns the median time of each read.
func (inst *installation) copyAndRead(ctx context.Context, from, to int) (map[string]float64, error) {
	err := each(ctx, to-from, runtime.NumCPU(), func(ctx context.Context, n int) error {
		return inst.copy(ctx, from+n)
	})
	if err == nil {
		err = inst.awaitMerges(ctx)
	}
	if err != nil {
		return nil, err
	}
	medians := map[string]float64{}
	for name, path := range reads() {
		if medians[name], err = inst.timeRead(ctx, path); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return medians, nil
}

// copy inserts the original spans and scores again, with other ids and earlier times.
func (inst *installation) copy(ctx context.Context, n int) error {
	replace := func(ids, times []string) string {
		var columns []string
		for _, id := range ids {
			columns = append(columns, fmt.Sprintf(
				"if(%[1]s = '', '', left(lower(hex(sipHash128(%[1]s, %[2]d))), length(%[1]s))) AS %[1]s", id, n))
		}
		for _, at := range times {
			columns = append(columns, fmt.Sprintf("%[1]s - INTERVAL %[2]d SECOND AS %[1]s", at, n*copySeconds))
		}
		return "SELECT * REPLACE (" + strings.Join(columns, ", ") + ")"
	}
	spanIDs := []string{"trace_id", "span_id", "parent_span_id", "session_id"}
	spans := replace(spanIDs, []string{"start_time", "end_time"})
	scores := replace([]string{"id", "trace_id"}, []string{"timestamp"})
	return inst.execute(ctx,
		"INSERT INTO events_full "+spans+" FROM original_spans",
		"INSERT INTO scores "+scores+" FROM original_scores")
}

// execute runs statements one after another, and defers no index.
func (inst *installation) execute(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := inst.overHTTP(ctx, statement, "", nil); err != nil {
			return err
		}
	}
	return nil
}

// timeRead returns the median milliseconds of a read. One that takes an id gets another each time.
func (inst *installation) timeRead(ctx context.Context, path string) (millis float64, err error) {
	ids := make([]string, readSamples)
	if source, takesID := idColumns[path]; takesID {
		from := fmt.Sprintf("%s ORDER BY rand() LIMIT %d", source.table, readSamples)
		if ids, err = inst.texts(ctx, source.column, from); err != nil {
			return 0, err
		}
	}
	var took timings
	for _, id := range ids {
		began := time.Now()
		address := "/api/public" + strings.Replace(path, ":id", id, 1)
		if _, err := inst.first.call(ctx, http.MethodGet, address, "", nil, http.StatusOK); err != nil {
			return 0, err
		}
		took.add(time.Since(began))
	}
	return took.millis(50), nil
}

//go:build !quick

package unpriced

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/testenv"
)

var (
	servers  testenv.Scope
	sharedDB = sync.OnceValue(func() *clickhouse.Client { return testenv.ClickHouse(&servers).Open(&servers) })
)

func TestMain(m *testing.M) { os.Exit(servers.Run(m)) }

// call is a stored row. By default it is a finished generation that started in 2020 and has just arrived.
type call struct {
	id, parent, kind, level, model, modelID, text string
	provided, usage                               counts
	cost                                          row.Map[row.Money]
	age                                           time.Duration
	unfinished                                    bool
	deleted                                       uint8
}

// store writes the calls to the tables of both write modes.
func store(t *testing.T, projectID string, calls ...call) {
	t.Helper()
	var events []*row.Event
	var observations []*row.Observation
	start := row.TimeOf(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))
	for i, c := range calls {
		e := &row.Event{
			ProjectID: projectID, TraceID: "trace", SpanID: fmt.Sprint("span-", i), ParentSpanID: c.parent,
			Type:  "GENERATION",
			Level: c.level, StartTime: start, ProvidedModelName: c.model, ModelID: c.modelID, Input: c.text,
			Usage: row.Usage{ProvidedUsageDetails: c.provided, UsageDetails: c.usage, CostDetails: c.cost},
			Stamps: row.Stamps{
				CreatedAt: row.TimeOf(time.Now().Add(-c.age)), EventTS: row.TimeOf(time.Now()), IsDeleted: c.deleted,
			},
		}
		if c.id != "" {
			e.SpanID = c.id
		}
		if c.kind != "" {
			e.Type = c.kind
		}
		if !c.unfinished {
			e.EndTime = &start
		}
		o := &row.Observation{
			ProjectID: projectID, TraceID: e.TraceID, ID: e.SpanID, ParentObservationID: orNull(c.parent), Type: e.Type,
			Level: c.level, StartTime: start, EndTime: e.EndTime, ProvidedModelName: orNull(c.model),
			InternalModelID: orNull(c.modelID), Input: orNull(c.text), Usage: e.Usage, Stamps: e.Stamps,
		}
		events = append(events, e)
		observations = append(observations, o)
	}
	noError(t, clickhouse.Insert(t.Context(), sharedDB(), row.EventsFull, events))
	noError(t, clickhouse.Insert(t.Context(), sharedDB(), row.Observations, observations))
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func surveyOf(t testing.TB, legacy bool, projectIDs ...string) *avro.UnpricedSurvey {
	t.Helper()
	models, err := pricing.ParseList([]byte("model free\nmatch ^free$\nprice 0 input output\n" +
		"model paid\nmatch ^paid$\nprice 0 input\nprice 1 output\n" +
		"model counting\nmatch ^counting$\ntokenizer claude\nprice 1 input"))
	noError(t, err)
	covered := scope{legacy: legacy, since: time.Now().Add(-longestPeriod), projectIDs: projectIDs, models: models}
	found, err := survey(t.Context(), sharedDB(), covered)
	noError(t, err)
	return found
}

func summarize(found *avro.UnpricedSurvey) (lines []string) {
	for _, g := range found.Groups {
		line := fmt.Sprintf("%s: %s %d %v", g.Model, g.Cause, g.Calls, g.UsageKeys)
		if g.Uncounted {
			line += " uncounted"
		}
		lines = append(lines, strings.TrimSpace(line+" "+g.SpanID))
	}
	slices.Sort(lines)
	return lines
}

func TestSurveyTellsUnpricedCallsFromAllOthers(t *testing.T) {
	onlyTotal := counts{{Key: "input", Value: 0}, {Key: "total", Value: 10}}
	long := strings.Repeat("x", maxNameBytes-1)
	store(t, "kinds",
		call{model: "house", usage: bothSides},
		call{model: "house", usage: bothSides, kind: "SPAN", age: 6 * 24 * time.Hour},
		call{model: "failed with tokens", usage: bothSides, level: "ERROR"},
		call{model: "paid", modelID: "paid", usage: onlyTotal},
		call{model: "paid", modelID: "paid", text: "hello"},
		call{model: "speech", usage: counts{{Key: "characters", Value: 5}, {Key: "total", Value: 5}}},
		call{model: "one side", usage: counts{{Key: "output", Value: 5}, {Key: "total", Value: 5}}},
		call{model: "vectors", kind: "EMBEDDING", text: "hello"},
		call{id: "nameless", usage: bothSides},
		call{id: "long", model: long + "éa", usage: bothSides},
		call{id: strings.Repeat("i", maxIDBytes+1), model: long + "éb", usage: bothSides},

		// None of these is unpriced.
		call{
			id: "inner", parent: "wrapper", model: "inner", usage: bothSides, cost: row.Map[row.Money]{{Key: "total"}},
		},
		call{id: "wrapper", parent: "outer wrapper", model: "wrapper", text: "hello"},
		call{id: "outer wrapper", model: "outer wrapper", text: "hello"},
		call{model: "wrapper with its usage as sent", provided: bothSides, text: "hello"},
		call{model: "counting", modelID: "counting", text: "hello"},
		call{model: "given cost", usage: bothSides, cost: row.Map[row.Money]{{Key: "search", Value: 1}}},
		call{model: "free", modelID: "free", usage: onlyTotal},
		call{model: "free", modelID: "free", text: "hello"},
		call{model: "failed", level: "ERROR", text: "hello"},
		call{model: "unfinished", text: "hello", unfinished: true},
		call{model: "without text"},
		call{model: "agent", kind: "AGENT", text: "hello"},
		call{model: "zeros", usage: counts{{Key: "input"}, {Key: "total"}}},
		call{kind: "TOOL", usage: bothSides},
		call{model: "old", usage: bothSides, age: 8 * 24 * time.Hour},
		call{model: "deleted", usage: bothSides, deleted: 1},
	)
	store(t, "not in the catalog", call{model: "theirs", usage: bothSides})
	want := []string{
		": no_model 1 [input output] nameless",
		"failed with tokens: no_price 1 [input output]",
		"house: no_price 2 [input output]",
		"one side: no_price 1 [input output]",
		"paid: no_usage 1 [input output] uncounted",
		"paid: usage_not_priced 1 [total]",
		"speech: no_price 1 [characters]",
		"vectors: no_price 1 [input] uncounted",
		long + "\uFFFD: name_too_long 2 [input output] long",
	}
	for _, legacy := range []bool{false, true} {
		diff := cmp.Diff(want, summarize(surveyOf(t, legacy, "kinds")))
		if diff != "" {
			t.Errorf("legacy %v (-want +got):\n%s", legacy, diff)
		}
	}
}

func TestSurveyReadsOnlyTheLiveVersionOfAnObservation(t *testing.T) {
	noError(t, sharedDB().Exec(t.Context(), "SYSTEM STOP MERGES observations"))
	store(t, "versions", call{model: "house", usage: bothSides})
	store(t, "versions", call{model: "house", usage: bothSides, cost: row.Map[row.Money]{{Key: "total", Value: 1}}})
	found := summarize(surveyOf(t, true, "versions"))
	if len(found) > 0 {
		t.Errorf("found %q", found)
	}
}

func TestNoProjectCrowdsOutAnother(t *testing.T) {
	const noisyProjects, names, callsPerName = 12, 30, 2
	projectIDs := []string{"quiet"}
	store(t, "quiet", call{model: "rare", usage: bothSides})
	var calls []call
	for i := range names * callsPerName {
		calls = append(calls, call{model: fmt.Sprint("name-", i%names), usage: bothSides})
	}
	calls = append(calls, call{model: "name-29", usage: bothSides})
	for i := range noisyProjects {
		projectIDs = append(projectIDs, fmt.Sprint("noisy-", i))
		store(t, projectIDs[i+1], calls...)
	}

	found := surveyOf(t, false, projectIDs...)
	if len(found.Groups) != maxGroups {
		t.Fatalf("there are %d groups", len(found.Groups))
	}
	if found.Groups[0].Model != "name-29" || found.Groups[noisyProjects].Model != "rare" {
		t.Errorf("the first round is %+v", found.Groups[:noisyProjects+1])
	}
	allCalls := found.OmittedCalls
	for _, group := range found.Groups {
		allCalls += group.Calls
	}
	if allCalls != int64(1+noisyProjects*len(calls)) || found.OmittedGroups != 1+noisyProjects*names-maxGroups {
		t.Errorf("%d calls are accounted for, and %d groups omitted", allCalls, found.OmittedGroups)
	}
	alone := surveyOf(t, false, "noisy-0")
	if len(alone.Groups) != maxGroupsPerProject || alone.OmittedGroups != names-maxGroupsPerProject {
		t.Errorf("one project has %d groups, and %d omitted", len(alone.Groups), alone.OmittedGroups)
	}
}

// BenchmarkSurvey reads 3 million recent rows of 20 projects, of which a third are model calls.
func BenchmarkSurvey(b *testing.B) {
	noError(b, sharedDB().Exec(b.Context(), "SYSTEM STOP MERGES"))
	// Each case is SQL for a call's model name, whether it has usage, and whether it has a cost.
	for _, c := range []struct{ name, model, hasUsage, hasCost string }{
		{"all priced", "'paid'", "1", "1"},
		{"a tenth unpriced", "concat('house-', toString(number % 7))", "1", "intDiv(number, 60) % 10 != 0"},
		{"a tenth without usage", "'house'", "intDiv(number, 60) % 10 != 0", "has_usage"},
		{"a million names", "concat('house-', toString(number))", "1", "0"},
	} {
		b.Run(c.name, func(b *testing.B) {
			noError(b, sharedDB().Exec(b.Context(), "TRUNCATE TABLE events_core"))
			noError(b, sharedDB().Exec(b.Context(), fmt.Sprintf(`
				INSERT INTO events_core (project_id, trace_id, span_id, parent_span_id, start_time, end_time,
					created_at, type,
					provided_model_name, usage_details, cost_details, output)
				WITH number %% 3 = 0 AS is_call, %s AS has_usage, %s AS has_cost, now64(6) - intDiv(number, 6) AS at
				SELECT toString(number %% 20), hex(sipHash128(intDiv(number, 200))), hex(sipHash64(number)),
					hex(sipHash64(number + 20)), at, at, at, if(is_call, 'GENERATION', 'SPAN'), if(is_call, %s, ''),
					if(is_call AND has_usage, map('input', 7, 'output', 3, 'total', 10), map()),
					if(is_call AND has_cost, map('input', 1, 'output', 1, 'total', 2), map()), 'hello'
				FROM numbers(3000000) SETTINGS materialize_skip_indexes_on_insert = 0`,
				c.hasUsage, c.hasCost, c.model)))
			var projectIDs []string
			for i := range 20 {
				projectIDs = append(projectIDs, fmt.Sprint(i))
			}
			b.Run("events", func(b *testing.B) { measure(b, false, projectIDs) })
			b.Run("legacy", func(b *testing.B) {
				noError(b, sharedDB().Exec(b.Context(), "TRUNCATE TABLE observations"))
				noError(b, sharedDB().Exec(b.Context(), `
				INSERT INTO observations (project_id, trace_id, id, parent_observation_id, start_time, end_time,
					created_at, type,
					provided_model_name, usage_details, cost_details, output)
				SELECT project_id, trace_id, span_id, parent_span_id, start_time, end_time,
					created_at, type,
					provided_model_name, usage_details, cost_details, output
				FROM events_core`))
				measure(b, true, projectIDs)
			})
		})
	}
}

// measure reports the CPU time that ClickHouse spends on a survey.
func measure(b *testing.B, legacy bool, projectIDs []string) {
	cpuMicros := func() uint64 {
		rows, err := clickhouse.Select[struct {
			Micros uint64 `col:"micros"`
		}](b.Context(), sharedDB(),
			"SELECT sum(value) AS micros FROM system.events "+
				"WHERE event IN ('UserTimeMicroseconds', 'SystemTimeMicroseconds')")
		noError(b, err)
		return rows[0].Micros
	}
	before := cpuMicros()
	for b.Loop() {
		surveyOf(b, legacy, projectIDs...)
	}
	b.ReportMetric(float64(cpuMicros()-before)/1000/float64(b.N), "server-cpu-ms/op")
}

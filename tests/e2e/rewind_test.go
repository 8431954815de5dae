//go:build !quick

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/testenv"
)

// storedRows selects what must survive any reprocessing: all but the stamps of the write itself.
var storedRows = map[string]string{
	"traces": "traces FINAL", "observations": "observations FINAL", "scores": "scores FINAL",
	"events_full": "events_full", "events_core": "events_core",
}

// rewinder holds an installation whose tables are full, and what they hold.
type rewinder struct {
	*tenant
	rows map[string][]string
}

func rowsQuery(table string) string {
	return "SELECT toJSONString(tuple(* EXCEPT (event_ts, updated_at))) FROM " + storedRows[table] +
		" WHERE $mine AND is_deleted = 0"
}

// drain is settle for both lanes.
func (c *tenant) drain() {
	c.t.Helper()
	testenv.Eventually(c.t, patience, func() error {
		for _, name := range []string{kafka.Processor, kafka.Propagation} {
			names, client := c.kafka(c.t)
			lag, err := c.cluster(c.t).Lag(c.t.Context(), kadm.NewClient(client), names.Stage(name))
			if client.Close(); err != nil || lag.Records > 0 {
				return fmt.Errorf("%s lags by %d: %w", name, lag.Records, err)
			}
		}
		return nil
	})
}

func (r *rewinder) remember() {
	r.drain()
	r.rows = map[string][]string{}
	for table := range storedRows {
		r.rows[table] = r.sql(rowsQuery(table))
	}
}

func (r *rewinder) wantSameRows(after string) {
	r.t.Helper()
	r.drain()
	for table, want := range r.rows {
		if err := r.compareRows(rowsQuery(table), want); err != nil {
			r.t.Errorf("after %s: %v", after, err)
		}
	}
}

// wantReprocessed runs a rewind of everything, after which each row is the same, with a higher version.
func (r *rewinder) wantReprocessed(how string, rewind func()) {
	r.t.Helper()
	versions := func() map[string]string {
		all := map[string]string{}
		for table, from := range storedRows {
			id := map[bool]string{true: "span_id", false: "id"}[slices.Contains(eventTables, table)]
			for _, line := range r.sql("SELECT " + id + ", event_ts FROM " + from + " WHERE $mine AND is_deleted = 0") {
				key, version, _ := strings.Cut(line, "|")
				all[table+" "+key] = version
			}
		}
		return all
	}
	before := versions()
	rewind()
	r.wantSameRows(how)
	for key, version := range versions() {
		if version <= before[key] {
			r.t.Errorf("after %s, %s has the version %s, and had %s", how, key, version, before[key])
		}
	}
}

func (c *tenant) reset(name string, flags ...string) (plan connect.Plan) {
	c.t.Helper()
	c.runJSON(&plan, append([]string{"offsets", "reset", name, "--execute"}, flags...)...)
	return plan
}

func (c *tenant) processorOffsets() (offsets []connect.Offset) {
	c.t.Helper()
	c.runJSON(&offsets, "connectors", "offsets", kafka.Processor)
	return offsets
}

// pointerCount includes the pointers that a processor has forwarded or held, which are then in both lanes.
func (c *tenant) pointerCount() (count int64) {
	c.t.Helper()
	for _, at := range c.processorOffsets() {
		count += at.End
	}
	return count
}

func (c *tenant) priceHouseModel(dollars float64) (id string) {
	c.t.Helper()
	var model struct{ ID string }
	c.do(http.MethodPost, "/api/public/models", obj{
		"modelName": "house", "matchPattern": "^house$", "unit": "TOKENS", "inputPrice": dollars, "outputPrice": 0,
	}).expect(http.StatusOK).decode(&model)
	return model.ID
}

// sendHistories gives each kind of entity a history in which rows are superseded and move. The second half takes
// the overflow lane. It returns a time between the halves.
func sendHistories(c *tenant) (middle time.Time) {
	generation := obj{
		"langfuse.observation.type":          "generation",
		"langfuse.observation.model.name":    "house",
		"langfuse.observation.usage_details": `{"input":10}`,
	}
	c.sendEvents(
		event("trace-create", 0, obj{
			"id": "order", "name": "first", "timestamp": iso(0), "input": "pizza", "tags": []string{"a"},
		}),
		event("generation-create", 0, obj{
			"id":        "ask",
			"traceId":   "order",
			"startTime": iso(time.Hour),
			"input":     "which?",
			"model":     "house",
			"metadata":  obj{"a": "1"},
		}),
		event("score-create", 0, obj{
			"id": "stars", "traceId": "order", "name": "stars", "value": 1, "comment": "cold",
		}),
	)
	c.sendSpans(
		span{trace: traceID(1), id: spanID(1), name: "draft", start: time.Hour},
		span{trace: traceID(1), id: spanID(2), parent: spanID(1), attributes: generation},
	)
	c.drain()
	middle = time.Now()
	c.Run(c.t, "tenants", "pin", c.project.ID, "overflow")
	c.sendEvents(
		event("trace-create", time.Second, obj{
			"id": "order", "name": "second", "userId": "ada", "tags": []string{"b"},
		}),
		event("generation-update", time.Second, obj{
			"id":           "ask",
			"traceId":      "order",
			"output":       "that",
			"usageDetails": obj{"input": 10},
			"metadata":     obj{"b": "2"},
		}),
		event("score-create", time.Second, obj{"id": "stars", "traceId": "order", "name": "stars", "value": 5}),
	)
	c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "final"})
	return middle
}

func startRewinder(c *tenant) (r *rewinder, middle time.Time) {
	r = &rewinder{tenant: c}
	middle = sendHistories(c)
	r.remember()
	for _, table := range eventTables {
		c.wantRows("SELECT span_id, name FROM "+table+" WHERE $mine AND is_deleted = 0 AND parent_span_id = ''",
			"t-order|second", spanID(1)+"|final")
	}
	c.wantRows("SELECT input, output FROM observations FINAL WHERE $mine", "which?|that")
	return r, middle
}

func TestRewinding(t *testing.T) {
	onOwnCluster(t, func(t *testing.T, c *tenant) {
		model := c.priceHouseModel(1)
		r, middle := startRewinder(c)

		before := c.processorOffsets()
		wantPhrases(t, c.Run(t, "offsets", "reset", "--connector", kafka.Processor, "--shift-by", "-1"),
			"only the plan", "pointers.overflow", " -1\n")
		if !slices.Equal(before, c.processorOffsets()) {
			t.Error("a plan moved the offsets")
		}
		c.wantCommandError("without a zone", "offsets", "reset", kafka.Processor, "--to-datetime", "2026-01-31 09:00")
		c.wantCommandError("exactly one of", "offsets", "reset", kafka.Processor, "--to-earliest", "--to-offset", "0")

		r.wantReprocessed("the command", func() { c.reset(kafka.Processor, "--to-datetime", "2h") })
		r.wantReprocessed("the REST API", func() {
			c.rest(http.MethodPut, "/connectors/processor/stop", nil).expect(http.StatusNoContent)
			all := fmt.Sprint(c.pointerCount(), " records")
			c.rest(http.MethodDelete, "/connectors/processor/offsets", nil).expect(http.StatusOK, all)
			c.rest(http.MethodPut, "/connectors/processor/resume", nil).expect(http.StatusAccepted)
		})
		if c.deployment != nil {
			r.wantReprocessed("Kafka's own tool", func() {
				c.Run(t, "connectors", "stop", kafka.Processor)
				c.awaitTasks(kafka.Processor, "STOPPED", 0)
				group := c.deployment.Prefix + kafka.Processor
				tool := c.deployment.Kafka.ConsumerGroups(t, "--group", group, "--all-topics", "--reset-offsets",
					"--to-earliest", "--execute")
				wantPhrases(t, combinedOutput(t, tool), "NEW-OFFSET")
				c.Run(t, "connectors", "resume", kafka.Processor)
			})
		}

		const earlier = 4
		later := c.pointerCount() - earlier
		if plan := c.reset(kafka.Processor, "--to-datetime", middle.Format(time.RFC3339Nano)); plan.Repeated != later {
			t.Errorf("a rewind to the middle repeats %d pointers, want %d", plan.Repeated, later)
		}
		r.wantSameRows("repeating only the later events")
		c.reset(kafka.Processor, "--to-earliest", "--topic", before[0].Topic)
		r.wantSameRows("repeating only the earlier events")
		if plan := c.reset(kafka.Propagation, "--to-earliest"); plan.Repeated == 0 {
			t.Error("propagation had nothing to repeat")
		}
		r.wantSameRows("rewinding propagation")

		c.do(http.MethodDelete, "/api/public/models/"+model, nil).expect(http.StatusOK)
		c.priceHouseModel(3)
		c.wantRows("SELECT total_cost FROM observations FINAL WHERE $mine", "10")
		c.reset(kafka.Processor, "--to-offset", "0")
		c.drain()
		c.wantRows("SELECT total_cost FROM observations FINAL WHERE $mine", "30")
		for _, table := range eventTables {
			c.wantRows("SELECT span_id, total_cost FROM "+table+" WHERE $mine AND type = 'GENERATION'",
				"ask|30", spanID(2)+"|30")
		}
	})
}

func TestRebuildingTables(t *testing.T) {
	onOwnCluster(t, func(_ *testing.T, c *tenant) {
		c.priceHouseModel(1)
		r, _ := startRewinder(c)
		// A rewind stops the processors, which forget all.
		// Unless the summaries go too, the processors read their state back from the summaries.
		for _, tables := range [][]string{
			{"traces"}, {"observations"}, {"scores"}, {"events_core"}, {"events_full"}, {"tracefold_summaries"},
			{"traces", "observations", "scores", "events_core", "events_full", "tracefold_staging"},
			{
				"traces", "observations", "scores", "events_core", "events_full", "tracefold_staging",
				"tracefold_summaries",
			},
		} {
			for _, table := range tables {
				c.sql("TRUNCATE TABLE " + table)
			}
			c.reset(kafka.Processor, "--to-earliest")
			r.wantSameRows(fmt.Sprint("truncating ", tables))
		}

		// A processor that still has the entities cached takes one more event for each, and only then is rewound.
		for table := range storedRows {
			c.sql("TRUNCATE TABLE " + table)
		}
		c.sendEvents(
			event("trace-create", 2*time.Second, obj{"id": "order", "name": "second"}),
			event("generation-update", 2*time.Second, obj{"id": "ask", "traceId": "order", "output": "that"}),
			event("score-create", 2*time.Second, obj{"id": "stars", "traceId": "order", "name": "stars", "value": 5}),
		)
		c.drain()
		c.reset(kafka.Processor, "--to-earliest")
		r.wantSameRows("truncating under warm processors")
	})
}

func TestRewindingWritersAndSkipping(t *testing.T) {
	onOwnCluster(t, func(t *testing.T, c *tenant) {
		rewindWriters(t, c)
		skipEvents(t, c)
		interruptReset(t, c)
	})
}

// rewindWriters has each writer repeat what is left of its records, and leaves the processor stopped.
func rewindWriters(t *testing.T, c *tenant) {
	names, client := c.kafka(t)
	r, _ := startRewinder(c)
	c.rest(http.MethodPut, "/connectors/"+eventsWriter+"/pause", nil).expect(http.StatusAccepted)
	c.awaitTasks(eventsWriter, "PAUSED", len(c.nodes))
	c.sendSpans(span{trace: traceID(2), id: spanID(3), name: "draft"})
	c.awaitOverview(func(o *overview) error { return lagging(o, eventsWriter, 1) })
	c.sendSpans(span{trace: traceID(2), id: spanID(3), name: "final"})
	c.rest(http.MethodPut, "/connectors/"+eventsWriter+"/resume", nil).expect(http.StatusAccepted)
	c.settle(t)
	r.remember()
	// Nothing is swept while no processor leads.
	c.rest(http.MethodPut, "/connectors/processor/stop", nil).expect(http.StatusNoContent)

	for _, table := range kafka.Tables {
		name := kafka.Writer(table)
		c.Run(t, "connectors", "stop", name)
		fences, err := kafka.Commits(t.Context(), kadm.NewClient(client), names.Stage(name))
		noError(t, err)
		plan := c.reset(name, "--to-earliest")
		wantPhrases(t, strings.Join(plan.Warnings, " "), "rewind the processor")
		after, err := kafka.Commits(t.Context(), kadm.NewClient(client), names.Stage(name))
		noError(t, err)
		for partition, commit := range fences {
			if after[partition].Metadata != commit.Metadata || commit.Metadata == "" || plan.Repeated == 0 {
				t.Errorf("%s went from %+v to %+v", name, commit, after[partition])
			}
		}
		c.awaitTasks(name, "STOPPED", 0)
		c.Run(t, "connectors", "resume", name)
	}
	c.settle(t)
	r.wantSameRows("rewinding the writers")
	c.wantRows("SELECT name FROM events_core WHERE $mine AND span_id = '"+spanID(3)+"'", "final")
}

func lagging(o *overview, name string, least int64) error {
	if s := stageIn(o, name); s.LagRecords < least {
		return fmt.Errorf("%s lags by %d, want %d", name, s.LagRecords, least)
	}
	return nil
}

// skipEvents begins with the processor stopped.
func skipEvents(t *testing.T, c *tenant) {
	send := func(name string) { c.sendEvents(event("trace-create", 0, obj{"id": name, "name": "late"})) }
	send("skipped by the command")
	c.wantCommandError("--skip-events", "offsets", "reset", kafka.Processor, "--shift-by", "100", "--execute")
	if plan := c.reset(kafka.Processor, "--shift-by", "100", "--skip-events"); plan.Skipped != 1 {
		t.Errorf("%d records were skipped, want 1", plan.Skipped)
	}

	send("skipped by REST")
	offsets := c.processorOffsets()
	at := offsets[slices.IndexFunc(offsets, func(at connect.Offset) bool { return at.Offset < at.End })]
	patch := func(offset any) answer {
		return c.rest(http.MethodPatch, "/connectors/processor/offsets", obj{"offsets": []obj{{
			"partition": obj{"kafka_topic": at.Topic, "kafka_partition": at.Partition.Partition},
			"offset":    obj{"kafka_offset": offset},
		}}})
	}
	patch(at.End+1).expect(http.StatusBadRequest, "ends at")
	patch(fmt.Sprint(at.End)).expect(http.StatusOK, "skips 1 records")
	wantPhrases(t, c.nodes[len(c.nodes)-1].Log(), `level=ERROR msg="operator action" action="skip unprocessed records"`)

	send("kept")
	c.Run(t, "connectors", "resume", kafka.Processor)
	c.drain()
	c.wantRows("SELECT id FROM traces FINAL WHERE $mine AND name = 'late'", "kept")
}

// interruptReset gives the command a group that cannot empty at once: the processor waits for paused writers.
func interruptReset(t *testing.T, c *tenant) {
	// While any writer worked, the processor would hold the pointer and not wait.
	for _, table := range kafka.Tables {
		c.Run(t, "connectors", "pause", kafka.Writer(table))
	}
	for _, table := range kafka.Tables {
		c.awaitTasks(kafka.Writer(table), "PAUSED", len(c.nodes))
	}
	c.sendEvents(event("trace-create", 0, obj{"id": "waiting"}))
	c.awaitOverview(func(o *overview) error { return lagging(o, "writer-traces", 1) })
	c.Run(t, "connectors", "pause", kafka.Processor)
	before := c.processorOffsets()

	cmd := testenv.Command(t, c.Env, "offsets", "reset", kafka.Processor, "--to-earliest", "--execute")
	command := testenv.StartProcess(t, "reset", cmd)
	command.WaitReady(func() error {
		if !strings.Contains(command.Log(), "stop connector") {
			return fmt.Errorf("the command has not stopped the processor: %s", command.Log())
		}
		return nil
	})
	noError(t, cmd.Process.Signal(os.Interrupt))
	if command.Wait(patience) == nil {
		t.Errorf("the interrupted command succeeded: %s", command.Log())
	}
	c.awaitTasks(kafka.Processor, "PAUSED", len(c.nodes))
	if !slices.Equal(before, c.processorOffsets()) {
		t.Error("the interrupted command moved the offsets")
	}
}

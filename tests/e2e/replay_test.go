//go:build !quick

package e2e

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs/sweeper"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/testenv"
)

// printed runs a command with --json and decodes what it prints.
func printed[T any](c *tenant, args ...string) (value T) {
	c.t.Helper()
	noError(c.t, json.Unmarshal([]byte(c.Run(c.t, append(args, "--json")...)), &value))
	return value
}

// wantComplaint runs a command that must fail with the phrase.
func (c *tenant) wantComplaint(phrase string, args ...string) {
	c.t.Helper()
	if out, err := c.Try(c.t, args...); err == nil {
		c.t.Errorf("tracefold %q succeeded: %s", args, out)
	} else {
		wantPhrases(c.t, out+err.Error(), phrase)
	}
}

// pointersIn returns the tenant's pointers in a topic.
func (c *tenant) pointersIn(topic func(kafka.Names) string) (pointers []avro.Pointer) {
	c.t.Helper()
	for _, record := range c.records(c.t, topic) {
		if p := new(avro.Pointer); avro.Pointers.Decode(record.Value, p) == nil && p.ProjectID == c.project.ID {
			pointers = append(pointers, *p)
		}
	}
	return pointers
}

// stall keeps the processors of an installation with its own ClickHouse from looking up any new key.
func (c *tenant) stall() (release func()) {
	c.sql("RENAME TABLE " + row.Summaries + " TO summaries_aside")
	return func() { c.sql("RENAME TABLE summaries_aside TO " + row.Summaries) }
}

// setPrice replaces the project's model of a name, which prices that name with -1 or -2 after it.
func (c *tenant) setPrice(name, old string, input float64) (id string) {
	c.t.Helper()
	if old != "" {
		c.do(http.MethodDelete, modelsPath+"/"+old, nil).expect(http.StatusOK)
	}
	return c.create(modelsPath, obj{
		"modelName":    name,
		"matchPattern": "(?i)^" + name + "-[12]$",
		"unit":         "TOKENS",
		"inputPrice":   input,
		"outputPrice":  0,
	})
}

// wantCosts checks the calls of callModel, each of which is one observation and two spans, given as "name|cost".
func (c *tenant) wantCosts(want ...string) {
	c.t.Helper()
	c.wantRows("SELECT name, ifNull(total_cost, 0) FROM observations FINAL WHERE $mine", want...)
	for _, table := range eventTables {
		c.wantRows("SELECT name, total_cost FROM "+table+" WHERE $mine", slices.Concat(want, want)...)
	}
}

// snapshot returns all of the tenant's rows, without the columns named.
func (c *tenant) snapshot(except string) map[string][]string {
	c.t.Helper()
	rows := map[string][]string{}
	for _, table := range []string{"traces FINAL", "observations FINAL", "scores FINAL", "events_full", "events_core"} {
		query := fmt.Sprintf("SELECT * EXCEPT (%s) FROM %s WHERE $mine", except, table)
		rows[query] = c.sql(query)
	}
	return rows
}

func (c *tenant) wantSnapshot(rows map[string][]string) {
	c.t.Helper()
	for query, want := range rows {
		c.wantRows(query, want...)
	}
}

// sendHistory sends entities of each kind that are merged from several requests, and that move.
func (c *tenant) sendHistory() (events int64) {
	c.t.Helper()
	c.sendEvents(
		event("trace-create", 0, obj{
			"id":        "order",
			"name":      "order",
			"timestamp": iso(0),
			"metadata":  obj{"a": obj{"b": 1}},
			"tags":      []string{"x"},
		}),
		event("generation-create", 0, obj{
			"id": "ask", "traceId": "order", "startTime": iso(0), "input": "question", "model": "gpt-4o-mini",
		}),
		event("score-create", 0, obj{"id": "grade", "traceId": "order", "name": "taste", "value": 1}),
	)
	c.sendSpans(span{trace: traceID(1), id: spanID(2), parent: spanID(1), name: "first copy"})
	c.settle(c.t)
	c.sendEvents(
		event("trace-create", time.Second, obj{
			"id": "order", "userId": "ada", "metadata": obj{"a": obj{"c": 2}}, "tags": []string{"y"},
		}),
		event("generation-update", time.Second, obj{
			"id": "ask", "startTime": iso(-24 * time.Hour), "output": "answer",
		}),
		event("score-create", time.Second, obj{"id": "grade", "traceId": "order", "name": "taste", "value": 2}),
	)
	c.sendSpans(
		span{trace: traceID(1), id: spanID(2), parent: spanID(1), name: "second copy", start: time.Minute},
		span{trace: traceID(1), id: spanID(1), name: "root", attributes: obj{"user.id": "bo"}},
	)
	c.settle(c.t)
	return 9
}

func (c *tenant) replayArgs(from, to string) []string {
	return []string{"replay", "--project", c.project.ID, "--from", from, "--to", to}
}

func TestAReplayAppliesACorrectedPrice(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		other := c.tenant(t)
		model := c.setPrice("house", "", 0.001)
		other.callModel(1, "theirs", "gpt-4o-mini")
		c.callModel(1, "before", "house-1")
		time.Sleep(2 * time.Millisecond)
		from := time.Now().In(time.FixedZone("", 2*3600)).Format(time.RFC3339Nano)
		c.callModel(2, "within", "house-1")
		time.Sleep(2 * time.Millisecond)
		to := time.Now().Format(time.RFC3339Nano)
		c.callModel(3, "after", "house-1")
		c.settle(t)
		theirs := other.snapshot("is_deleted")

		model = c.setPrice("house", model, 0.002)
		done := printed[replay.Plan](c, c.replayArgs(from, to)...)
		if done.Events != 2 || done.Resumed || done.FinishedAt.IsZero() {
			t.Errorf("the replay reports %+v", done)
		}
		c.wantCosts("before|1", "within|2", "after|1")

		// A finished replay runs anew, and does not take the pointers of the first for events.
		c.setPrice("house", model, 0.003)
		wantPhrases(t, c.Run(t, c.replayArgs(from, to)...), "Replayed 2 events")
		c.wantCosts("before|1", "within|3", "after|1")
		other.wantSnapshot(theirs)

		c.wantComplaint("without a zone", c.replayArgs("2025-01-31T09:30:00", "now")...)
		c.wantComplaint("must be before", c.replayArgs("1h", "2h")...)
	})
}

func TestReplaysOnAnInstallationOfTheirOwn(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		replayRebuildsTruncatedTables(t, c)
		replayGoesOnAfterAKill(t, c.tenant(t))
		replayWarnsOfWhatHasExpired(t, c)
	})
}

func replayRebuildsTruncatedTables(t *testing.T, c *tenant) {
	t.Helper()
	events := c.sendHistory()
	other := c.tenant(t)
	other.sendHistory()
	before := c.snapshot("event_ts")
	tables := []string{row.Traces, row.Observations, row.Scores, "events_full", "events_core"}
	for _, round := range []struct {
		cold     bool
		truncate []string
	}{{false, nil}, {false, tables}, {true, tables}, {true, append(tables, row.Summaries)}} {
		for _, table := range round.truncate {
			c.sql("TRUNCATE TABLE " + table)
		}
		if round.cold {
			c.restart(t)
		}
		if done := printed[replay.Plan](c, c.replayArgs("1h", "now")...); done.Events != events {
			t.Errorf("%d events were replayed, want %d", done.Events, events)
		}
		if c.wantSnapshot(before); t.Failed() {
			t.Fatalf("after the round %+v", round)
		}
	}
	other.wantRows("SELECT span_id FROM events_full WHERE $mine")
}

func replayGoesOnAfterAKill(t *testing.T, c *tenant) {
	t.Helper()
	const events = 100
	for n := range events {
		c.sendEvents(event("trace-create", 0, obj{"id": fmt.Sprint("t", n), "ignored": strings.Repeat("x", 256<<10)}))
	}
	c.settle(t)
	c.sql("TRUNCATE TABLE traces")
	release := c.stall()
	current, err := catalog.Open(t.Context(), c.cluster(t), c.store(t), slog.New(slog.DiscardHandler))
	noError(t, err)
	defer current.Close()
	forced := func() int64 {
		unforced := func(p avro.Pointer) bool { return !p.Force }
		return int64(len(slices.DeleteFunc(c.pointersIn(kafka.Names.Overflow), unforced)))
	}

	args := c.replayArgs("1h", "now")
	killed := testenv.StartProcess(t, "replay", testenv.Command(t, c.Env, args...))
	testenv.Eventually(t, patience, func() error {
		saved := current.Replays.Where(func(r catalog.Replay) bool { return r.ProjectID == c.project.ID })
		if len(saved) != 1 || saved[0].Events < events/3 || saved[0].Events != forced() {
			return fmt.Errorf("the catalog has %+v", saved)
		}
		return nil
	})
	killed.Kill()
	if sent := forced(); sent > events*2/3 {
		t.Errorf("%d of %d pointers were sent while none was stored", sent, events)
	}

	interrupted := testenv.StartProcess(t, "replay", testenv.Command(t, c.Env, args...))
	interrupted.WaitReady(func() error {
		if log := interrupted.Log(); !strings.Contains(log, "0 stored: sending") {
			return fmt.Errorf("no progress is shown: %s", log)
		}
		return nil
	})
	noError(t, syscall.Kill(interrupted.PID(), syscall.SIGINT))
	_ = interrupted.Wait(patience)
	wantPhrases(t, interrupted.Log(), "Going on with the replay", "action=replay", "run the same command")

	release()
	if done := printed[replay.Plan](c, args...); !done.Resumed || done.Events != events || forced() != events {
		t.Errorf("after %d forced pointers the replay reports %+v", forced(), done)
	}
	c.wantRows("SELECT count() FROM traces FINAL WHERE $mine", fmt.Sprint(events))
}

func replayWarnsOfWhatHasExpired(t *testing.T, c *tenant) {
	t.Helper()
	objects, prefix := c.objects(t)
	_, client := c.kafka(t)
	noError(t, sweeper.New(sweeper.Config{
		Kafka: c.cluster(t), Raw: raw.Store{Objects: objects, Prefix: prefix}, Retention: time.Millisecond,
		Monitor: stage.NewMonitor("sweeper", slog.New(slog.DiscardHandler), prometheus.NewRegistry()),
	}, client).Sweep(t.Context(), time.Now()))
	c.sendEvents(event("trace-create", time.Minute, obj{"id": "order", "release": "late"}))
	c.settle(t)

	out, err := testenv.Command(t, c.Env, c.replayArgs("1h", "now")...).CombinedOutput()
	noError(t, err)
	wantPhrases(t, string(out), "Warning: Events that arrived before", "have expired", "Replayed 1 events")
	c.wantRows("SELECT name, user_id, release FROM traces FINAL WHERE $mine", "order|ada|late")

	found := c.rawEvents("order")
	if len(found.Events) != 1 || !strings.Contains(fmt.Sprint(found.Warnings), "expired") {
		t.Errorf("raw finds %+v", found)
	}
	c.wantComplaint("have expired", "raw", "--project", c.project.ID, "ask")
}

//go:build !quick

package e2e

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/health"
	"github.com/tracefold/tracefold/testenv"
)

type (
	overview = status.Overview
	member   = status.Member
)

// awaitOverview runs `tracefold status` until check accepts what it says.
func (c *tenant) awaitOverview(check func(*overview) error) {
	c.t.Helper()
	testenv.Eventually(c.t, patience, func() error {
		out, err := c.Try(c.t, "status", "--json")
		if err != nil {
			return err
		}
		var o overview
		noError(c.t, json.Unmarshal([]byte(out), &o))
		return check(&o)
	})
}

func stageIn(o *overview, name string) status.Stage {
	return o.Stages[slices.IndexFunc(o.Stages, func(s status.Stage) bool { return s.Name == name })]
}

// awaitDiagnosis waits until pointers wait, in a lane or held, and status blames that stage for that cause.
func (c *tenant) awaitDiagnosis(stage, cause string) {
	c.t.Helper()
	c.awaitOverview(func(o *overview) error {
		d := o.Diagnosis
		waiting := stageIn(o, kafka.Processor).LagRecords + o.HeldRecords
		if d == nil || d.Stage != stage || d.Cause != cause || waiting == 0 {
			return fmt.Errorf("the diagnosis is %+v, want %s %s", d, stage, cause)
		}
		return nil
	})
}

func TestStatusNamesTheStageThatBlocks(t *testing.T) {
	t.Parallel()
	inst := deploy(t, withOwnClickHouse(t))
	first := inst.serve(t, "api,processor,propagation", brisk...)
	second := inst.serve(t, "api", brisk...)
	c := inst.as(t, inst.Project)

	c.awaitOverview(func(o *overview) error {
		c.via(first).sendSpans(span{trace: traceID(1), id: spanID(1)})
		c.via(second).sendSpans(span{trace: traceID(1), id: spanID(2)})
		if o.API.Workers != 2 || o.API.Accepted == 0 || len(o.Tenants) != 1 ||
			!strings.HasPrefix(o.Tenants[0].Name, "test-") || o.Tenants[0].BacklogBytes == 0 {
			return fmt.Errorf("the API is %+v with the tenants %+v", o.API, o.Tenants)
		}
		p := o.Partitions[0]
		if p.Partition != kafka.Home(kafka.RecordKey(c.project.ID, traceID(1)), 4) || p.LagRecords == 0 ||
			p.RecordsPerSecond == 0 || p.Owner == "" {
			return fmt.Errorf("the first partition is %+v", p)
		}
		return nil
	})
	c.awaitDiagnosis(eventsWriter, "absent")

	writers := inst.serve(t, "writer", brisk...)
	c.settle(t)
	c.Run(t, "connectors", "pause", eventsWriter)
	c.awaitTasks(eventsWriter, "PAUSED", 1)
	c.sendSpans(span{trace: traceID(2), id: spanID(1)})
	c.awaitDiagnosis(eventsWriter, "paused")
	c.Run(t, "connectors", "resume", eventsWriter)

	// The processor has the score's state in its cache, so only the writer needs the table.
	score := func(value int) obj {
		return event("score-create", 0, obj{"id": "s", "traceId": "t", "name": "stars", "value": value})
	}
	c.sendEvents(score(1))
	c.settle(t)
	c.sql("RENAME TABLE scores TO scores_hidden")
	c.sendEvents(score(2))
	c.awaitDiagnosis("writer-scores", "failing")
	wantPhrases(t, c.Run(t, "status"), "STUCK: writer-scores keeps failing", "Its last error: cannot", "FAILED")
	var failing connect.Status
	c.rest(http.MethodGet, "/connectors/writer-scores/status", nil).expect(http.StatusOK).decode(&failing)
	if task := failing.Tasks[0]; task.State.State != status.Failed || !strings.Contains(task.Trace, "scores") {
		t.Errorf("the writer's task is %+v", task)
	}
	c.sql("RENAME TABLE scores_hidden TO scores")
	c.awaitRows("SELECT value FROM scores FINAL WHERE $mine", "2")

	noError(t, writers.Stop())
	second.Kill()
	c.awaitOverview(func(o *overview) error {
		if len(o.Workers) != 1 || o.API.Workers != 1 || stageIn(o, eventsWriter).State != status.Unassigned {
			return fmt.Errorf("the workers are %+v", o.Workers)
		}
		return nil
	})
	wantHistoryOfLag(t, inst)
}

// wantHistoryOfLag checks that a process that starts now knows of the lag that has come and gone.
func wantHistoryOfLag(t *testing.T, inst *installation) {
	cluster := inst.cluster(t)
	log := slog.New(slog.DiscardHandler)
	_, client := inst.kafka(t)
	current, err := catalog.Open(t.Context(), cluster, inst.store(t), log)
	noError(t, err)
	defer current.Close()
	tracker := status.NewTracker(status.Config{
		Kafka:   cluster,
		Client:  client,
		Catalog: current,
		Lag:     health.NewMeter(cluster, kadm.NewClient(client)),
		Log:     log,
	})
	go tracker.Run(t.Context())
	points, err := tracker.History(t.Context())
	noError(t, err)
	lags := func(p status.Point) bool { return p.Stages[0].LagRecords > 0 }
	if len(points) < 3 || !slices.ContainsFunc(points, lags) {
		t.Errorf("the history lacks the lag of the processor: %+v", points)
	}
}

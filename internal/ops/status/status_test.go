package status

import (
	"log/slog"
	"testing"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/cost"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

func TestDiagnosis(t *testing.T) {
	type condition struct {
		wanted  stage.State
		members []Member
		waiting time.Duration
	}
	const writer = "writer-scores"
	busy, failed := []Member{{State: stage.Running}}, []Member{{State: stage.Running}, {State: Failed}}
	idle := []Member{{State: stage.Running, idle: time.Minute}}
	patient := []Member{{State: stage.Running, idle: time.Minute, Tuning: stage.Tuning{Interval: 5 * time.Minute}}}
	type byStage = map[string]condition
	stalled := condition{"", idle, time.Minute}
	failing := condition{"", failed, time.Minute}
	stopped := condition{stage.Stopped, nil, time.Minute}
	for name, test := range map[string]struct {
		stages byStage
		want   string
	}{
		"a backlog that moves":       {byStage{kafka.Processor: {"", busy, time.Hour}}, ""},
		"paused with nothing to do":  {byStage{writer: {stage.Paused, busy, 0}}, ""},
		"a record after a long idle": {byStage{kafka.Processor: {"", idle, time.Second}}, ""},
		"a stalled processor":        {byStage{kafka.Processor: stalled}, "processor stalled"},
		"a stopped writer":           {byStage{kafka.Processor: stalled, writer: stopped}, writer + " stopped"},
		"one failing writer of two":  {byStage{kafka.Processor: stalled, writer: failing}, writer + " failing"},
		"a writer's long interval":   {byStage{kafka.Processor: stalled, writer: {"", patient, time.Minute}}, ""},
		"an idle writer is absent":   {byStage{kafka.Processor: failing, writer: {}}, "processor failing"},
		"no propagation":             {byStage{kafka.Propagation: {"", nil, time.Minute}}, "propagation absent"},
		"Redis is unavailable":       {byStage{kafka.Evaluators: failing}, "evaluators failing"},
	} {
		var stages []Stage
		for _, s := range kafka.Names("").Stages() {
			c, named := test.stages[s.Name]
			if !named {
				c.members = busy
			}
			var lag kafka.Lag
			if c.waiting > 0 {
				lag = kafka.Lag{Records: 5, Oldest: time.Now().Add(-c.waiting)}
			}
			stages = append(stages, stageOf(s.Name, c.wanted, c.members, lag))
		}
		got := ""
		if d := diagnose(stages); d != nil {
			got = d.Stage + " " + d.Cause
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestTenantsAreSummedOverProcesses(t *testing.T) {
	api := func(tenants ...avro.TenantReport) received {
		return received{Report: &avro.Report{API: &avro.APIReport{Tenants: tenants}}}
	}
	processor := func(statements ...cost.Statement) received {
		return received{Report: new(avro.Report), costs: statements}
	}
	got := tenantsOf([]received{
		processor(cost.Statement{ProjectID: "history", Reason: cost.Parts, Rates: cost.Rates{PartsPerSecond: 8}}),
		processor(cost.Statement{ProjectID: "history", Rates: cost.Rates{PartsPerSecond: 1}}),
		api(
			avro.TenantReport{ProjectID: "big", BytesPerSecond: 90, Lane: "main"},
			avro.TenantReport{ProjectID: "moved", BytesPerSecond: 1, Lane: "main"},
		),
		api(avro.TenantReport{ProjectID: "moved", BytesPerSecond: 2, Lane: "overflow", Reason: "flood"}),
		api(avro.TenantReport{ProjectID: "moved", BytesPerSecond: 4, Lane: "main"}),
	})
	want := avro.TenantReport{ProjectID: "moved", BytesPerSecond: 7, Lane: "overflow", Reason: "flood"}
	if len(got) != 3 || got[0].TenantReport != want {
		t.Fatalf("got %+v", got)
	}
	if history := got[1]; history.Lane != "overflow" || history.Reason != "parts" || history.Cost.PartsPerSecond != 9 {
		t.Errorf("the tenant that the processors have moved is %+v", history)
	}
}

func TestReportsComeOnScheduleWithRates(t *testing.T) {
	began, accepted := time.Now(), int64(0)
	r := &Reporter{
		Monitors: []*stage.Monitor{stage.NewMonitor(kafka.Processor, slog.New(slog.DiscardHandler), nil)},
		API:      func() *avro.APIReport { return &avro.APIReport{Accepted: accepted} },
	}
	var reports []*avro.Report
	for passed := time.Duration(0); passed <= time.Minute; passed += pollInterval {
		if report := r.next(began.Add(passed)); report != nil {
			reports = append(reports, report)
		}
		accepted += 25
	}
	last := reports[len(reports)-1]
	unchanged := last.Stages[0].ChangedAt == reports[0].At
	if len(reports) != 25 || len(r.sent) > 3 || last.API.Rates.Accepted != 100 || !unchanged {
		t.Errorf("%d reports, %d kept, the last %+v with %+v", len(reports), len(r.sent), last, last.API)
	}
}

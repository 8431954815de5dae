package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs"
	"github.com/tracefold/tracefold/internal/jobs/unpriced"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/held"
)

// partitionSpan is the time over which a partition's rate is taken.
const partitionSpan = 10 * time.Second

// DiskFullText says what Overview.DiskFull means.
const DiskFullText = "new events are refused, because the data directory's disk has less free space than the reserve"

// Overview is the whole cluster at one moment. None of its lists is nil.
type Overview struct {
	At      time.Time `json:"at"`
	Workers []Worker  `json:"workers"`
	API     API       `json:"api"`
	// Stages are in the order of the pipeline.
	Stages []Stage `json:"stages"`
	// Tenants are the busiest, those that are out of the main lane first.
	Tenants []Tenant `json:"tenants"`
	// Partitions are all of the processor's, in both lanes: the most lagging first, then the busiest.
	Partitions []Partition `json:"partitions"`
	// HeldRecords counts the pointers that wait because of a pause, a throttle or a table that cannot be written.
	HeldRecords int64 `json:"heldRecords"`
	Jobs        Jobs  `json:"jobs"`
	// FailingDeletions are set aside, and tried again.
	FailingDeletions catalog.DeletionFailures `json:"failingDeletions"`
	// Gaps are what Kafka or ClickHouse has lost, and is not recovered yet.
	Gaps []Gap `json:"gaps"`
	// DiskFull is set while new events are refused because the disk reserve of `up` is reached.
	DiskFull bool `json:"diskFull"`
	// Diagnosis is nil unless the pipeline is stuck.
	Diagnosis *Diagnosis `json:"diagnosis"`
	// Unpriced names the models that were called without a price. It is nil until the jobs have looked.
	Unpriced *unpriced.Report `json:"unpriced"`
}

// Gap is an open gap, with its description.
type Gap struct {
	catalog.Gap
	Message string `json:"message"`
}

// Worker is a live process.
type Worker struct {
	Name    string   `json:"name"`
	Version string   `json:"version"`
	Roles   []string `json:"roles"`
}

// API is all API processes together.
type API struct {
	Workers int `json:"workers"`
	avro.APIRates
}

// Partition is one partition of one of the processor's lanes.
type Partition struct {
	Lane      string `json:"lane"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Owner is the worker that processes it, if any does.
	Owner string `json:"owner"`
	// RecordsPerSecond counts those that arrive.
	RecordsPerSecond float64 `json:"recordsPerSecond"`
	LagRecords       int64   `json:"lagRecords"`
}

// Overview fails if Kafka cannot be asked.
func (t *Tracker) Overview(ctx context.Context) (*Overview, error) {
	if err := t.await(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	live := t.live()
	o := &Overview{At: time.Now(), Workers: []Worker{}, API: apiOf(live), Tenants: tenantsOf(t.liveWorkers())}
	for _, report := range live {
		o.Workers = append(o.Workers, Worker{report.Worker, report.Version, report.Roles})
	}
	o.Gaps = []Gap{}
	for _, gap := range t.Catalog.OpenGaps() {
		o.Gaps = append(o.Gaps, Gap{gap, gap.String()})
	}
	for i := range o.Tenants {
		tenant := &o.Tenants[i]
		project, _ := t.Catalog.Projects.Get(tenant.ProjectID)
		tenant.Name = project.Name
		tenant.Settings = t.Catalog.Tenant(tenant.ProjectID)
	}
	var group errgroup.Group
	group.Go(func() (err error) {
		o.Stages, err = t.stages(ctx, live)
		return err
	})
	group.Go(func() (err error) {
		o.Partitions, err = t.partitions(ctx, membersOf(live, kafka.Processor))
		return err
	})
	group.Go(func() error {
		state, err := held.Read(ctx, t.admin, t.Kafka.Names)
		o.HeldRecords = state.Records()
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("ask Kafka: %w", err)
	}
	o.FailingDeletions = t.Catalog.Deletions.Failures()
	o.Jobs = Jobs{Leader: firstPartitionOwner(live, jobs.ElectionStage), Assignment: t.Assignment()}
	o.DiskFull = slices.ContainsFunc(t.liveWorkers(), func(worker received) bool { return worker.diskFull })
	o.Diagnosis = diagnose(o.Stages)
	survey := t.Unpriced()
	if survey != nil {
		o.Unpriced = unpriced.NewReport(survey, t.Catalog, t.DataDir)
	}
	return o, nil
}

func apiOf(live []*avro.Report) (api API) {
	for _, report := range live {
		if report.API != nil {
			api.Workers++
			api.Accepted += report.API.Rates.Accepted
			api.Refused += report.API.Rates.Refused
			api.RefusedRequests += report.API.Rates.RefusedRequests
		}
	}
	return api
}

func (t *Tracker) partitions(ctx context.Context, processors []Member) ([]Partition, error) {
	owners := map[int32]string{}
	for _, member := range processors {
		for _, partition := range member.Partitions {
			owners[partition] = member.Worker
		}
	}
	all := []Partition{}
	for i, lane := range t.Kafka.Stage(kafka.Processor).Lanes() {
		since := time.Now().Add(-partitionSpan)
		recent, err := kafka.Offsets(t.admin.ListOffsetsAfterMilli(ctx, since.UnixMilli(), lane.Topic))
		if err != nil {
			return nil, err
		}
		positions, err := kafka.Positions(ctx, t.admin, lane)
		if err != nil {
			return nil, err
		}
		for partition, at := range positions {
			all = append(all, Partition{
				Lane:             []string{catalog.MainLane, catalog.OverflowLane}[i],
				Topic:            lane.Topic,
				Partition:        partition,
				Owner:            owners[partition],
				RecordsPerSecond: float64(at.End-recent[partition]) / partitionSpan.Seconds(),
				LagRecords:       at.Unfinished(),
			})
		}
	}
	slices.SortFunc(all, func(a, b Partition) int {
		return cmp.Or(cmp.Compare(b.LagRecords, a.LagRecords), cmp.Compare(b.RecordsPerSecond, a.RecordsPerSecond),
			cmp.Compare(a.Lane, b.Lane), cmp.Compare(a.Partition, b.Partition))
	})
	return all, nil
}

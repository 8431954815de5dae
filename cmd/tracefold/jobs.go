package main

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/role"
	"github.com/tracefold/tracefold/internal/jobs"
	"github.com/tracefold/tracefold/internal/jobs/export"
	"github.com/tracefold/tracefold/internal/jobs/purge"
	"github.com/tracefold/tracefold/internal/jobs/release"
	"github.com/tracefold/tracefold/internal/jobs/sweeper"
	"github.com/tracefold/tracefold/internal/jobs/unpriced"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/writemode"
)

func (n *node) has(name string) bool { return slices.Contains(n.roles, name) }

// jobSettings are what the other processes compare with their own. See jobs.Assign.
func (n *node) jobSettings() jobs.Settings {
	settings := jobs.Settings{
		RawRetention:     n.RawRetention.String(),
		EraseAfter:       n.EraseAfter.String(),
		WriteMode:        n.WriteMode,
		HasEncryptionKey: n.encryptionKey != "",
	}
	if n.Media.Bucket.Bucket != "" {
		settings.MediaBucket = n.Media.Bucket.Bucket + "/" + n.Media.Bucket.Prefix
	}
	return settings
}

// startJobs runs the background jobs whenever this process leads. A processor stands in for the role jobs while no
// process in that role can lead, and propagation does so for the exports. Its monitor is nil without that role.
func (n *node) startJobs(client *kgo.Client, propagation *stage.Monitor) {
	leads := func() bool { return false }
	if n.has(role.Jobs) || n.has(role.Processor) {
		leads = n.startElectedJobs(client)
	}
	n.metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tracefold_jobs_leader", Help: "1 in the process that runs the background jobs, and else 0.",
	}, func() float64 {
		if leads() {
			return 1
		}
		return 0
	}))
	if !n.has(role.Jobs) && !n.has(role.Propagation) {
		return
	}
	scheduler := export.NewScheduler(export.SchedulerConfig{
		Reader:  export.Reader{ClickHouse: n.clickhouse, Media: n.media},
		Catalog: n.catalog, Monitor: n.monitor("export"),
		Key: n.encryptionKey, Worker: n.worker, WriteMode: n.WriteMode,
	})
	leadsExports := func() bool {
		assignment := n.board.Assignment()
		if assignment.NeedsStandIns() {
			return propagation != nil && jobs.OwnsFirstPartition(propagation)
		}
		return slices.Contains(assignment.Candidates, n.worker) && leads()
	}
	n.start(func(ctx context.Context) { jobs.Run(ctx, leadsExports, scheduler) })
}

func (n *node) isCandidate() bool {
	assignment := n.board.Assignment()
	if assignment.NeedsStandIns() {
		return n.has(role.Processor)
	}
	return slices.Contains(assignment.Candidates, n.worker)
}

// startElectedJobs starts the election and every job but the exports.
func (n *node) startElectedJobs(client *kgo.Client) (leads func() bool) {
	sweeperMonitor := n.monitor("sweeper")
	deletionMonitor := n.monitor(jobs.ElectionStage)
	purger := purge.New(purge.Config{
		Service:    n.deletions,
		Stores:     purge.StoresOn(n.kafka, client, n.clickhouse, n.raw, n.log),
		Media:      n.media,
		Monitor:    deletionMonitor,
		EraseAfter: n.EraseAfter.Duration,
	})
	surveyor := &unpriced.Surveyor{
		ClickHouse: n.clickhouse, Catalog: n.catalog, Log: n.log, Legacy: n.WriteMode == writemode.ModeLegacy,
	}
	n.reportUnpriced = surveyor.Latest
	all := []jobs.Job{
		purger,
		jobs.Func(n.gaps.Start(func() bool { return true })),
		surveyor,
		sweeper.New(sweeper.Config{
			Kafka: n.kafka, Raw: n.raw, Monitor: sweeperMonitor, Retention: n.RawRetention.Duration,
			OpenGaps: n.gaps.OpenSince,
		}, client),
		&release.Releaser{Kafka: n.kafka, Client: client, Catalog: n.catalog, Monitor: sweeperMonitor},
	}
	if n.postgres != nil {
		follower := &postgres.Follower{
			Service: n.deletions, Pool: n.postgres, Monitor: deletionMonitor, Retention: n.RawRetention.Duration,
			Kafka: n.kafka, Client: client, ClickHouse: n.clickhouse,
		}
		follow := jobs.Step{
			Action: "follow Langfuse's deletions and edits", Interval: postgres.FollowInterval, Do: follower.Follow,
		}
		all = append(all, jobs.Func(func(ctx context.Context) { jobs.Repeat(ctx, deletionMonitor, follow) }))
	}
	election := &jobs.Election{
		Kafka: n.kafka, Monitor: deletionMonitor, IsCandidate: n.isCandidate, Handler: purger.SubmitRecords,
	}
	// The jobs are started last, so that they have stopped before another process can win the election.
	n.start(election.Run)
	n.start(func(ctx context.Context) { jobs.Run(ctx, election.Leads, all...) })
	return election.Leads
}

package node

import (
	"context"
	"slices"

	"github.com/tracefold/tracefold/feed"
	"github.com/tracefold/tracefold/internal/base/role"
	"github.com/tracefold/tracefold/internal/jobs"
	"github.com/tracefold/tracefold/internal/jobs/export"
	"github.com/tracefold/tracefold/internal/jobs/purge"
	"github.com/tracefold/tracefold/internal/jobs/release"
	"github.com/tracefold/tracefold/internal/jobs/sweeper"
	"github.com/tracefold/tracefold/internal/jobs/unpriced"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/pipeline/state"
)

// jobSettings are what the other processes compare with their own. See jobs.Assign.
func (n *node) jobSettings() jobs.Settings {
	settings := jobs.Settings{
		RawRetention:     n.RawRetention.String(),
		EraseAfter:       n.EraseAfter.String(),
		WriteMode:        n.Writes.Mode,
		HasEncryptionKey: n.encryptionKey != "",
	}
	if n.Media.Bucket.Bucket != "" {
		settings.MediaBucket = n.Media.Bucket.Bucket + "/" + n.Media.Bucket.Prefix
	}
	return settings
}

// startJobs runs the background jobs whenever this process leads. A processor stands in for the role jobs while no
// process in that role can lead, and propagation does so for the exports.
// The monitor of propagation is nil without that role.
func (n *node) startJobs(propagation *stage.Monitor) {
	leads := func() bool { return false }
	if n.has(role.Jobs) || n.has(role.Processor) {
		leads = n.startElectedJobs()
	}
	n.gauge("tracefold_jobs_leader", "1 in the process that runs the background jobs, and else 0.", func() float64 {
		if leads() {
			return 1
		}
		return 0
	})
	if !n.has(role.Jobs) && !n.has(role.Propagation) {
		return
	}
	scheduler := export.NewScheduler(export.SchedulerConfig{
		Reader:  export.Reader{ClickHouse: n.clickhouse, Media: n.media, CheckReadable: n.deletions.CheckReadable},
		Catalog: n.catalog, Monitor: n.newMonitor("export"),
		Key: n.encryptionKey, Cloud: n.Cloud, Worker: n.worker, WriteMode: n.Writes.Mode,
	})
	leadsExports := func() bool {
		assignment := n.tracker.Assignment()
		if assignment.NeedsStandIns() {
			return propagation != nil && jobs.OwnsFirstPartition(propagation)
		}
		return slices.Contains(assignment.Candidates, n.worker) && leads()
	}
	n.start(func(ctx context.Context) { jobs.Run(ctx, leadsExports, scheduler) })
}

func (n *node) isCandidate() bool {
	assignment := n.tracker.Assignment()
	if assignment.NeedsStandIns() {
		return n.has(role.Processor)
	}
	return slices.Contains(assignment.Candidates, n.worker)
}

// startElectedJobs starts the election and every job but the exports.
func (n *node) startElectedJobs() (leads func() bool) {
	sweeperMonitor := n.newMonitor("sweeper")
	deletionMonitor := n.newMonitor(jobs.ElectionStage)
	n.gaps.CheckAtStart()
	purger := purge.New(purge.Config{
		Service:    n.deletions,
		FindGaps:   n.gaps.Check,
		Stores:     purge.StoresOn(n.kafka, n.client, n.clickhouse, n.raw, n.Log),
		Media:      n.media,
		Monitor:    deletionMonitor,
		EraseAfter: n.EraseAfter,
	})
	surveyor := &unpriced.Surveyor{
		ClickHouse: n.clickhouse, Catalog: n.catalog, Log: n.Log, Legacy: n.legacyMode(),
	}
	n.reporter.Unpriced = surveyor.Latest
	all := []jobs.Job{
		purger,
		n.gaps,
		surveyor,
		sweeper.New(sweeper.Config{
			Kafka: n.kafka, Raw: n.raw, Monitor: sweeperMonitor, Retention: n.RawRetention,
			OpenGaps: n.gaps.OpenSince, Feed: &sweeper.Feed{Settings: n.catalog.Feed, Filler: feed.Filler},
		}, n.client),
		&release.Releaser{
			Kafka: n.kafka, Client: n.client, Catalog: n.catalog, Monitor: sweeperMonitor,
			WriterIsDown: n.writerIsDown, Probe: state.NewReader(n.clickhouse).Probe,
		},
	}
	if n.sharesTables() {
		all = append(all, n.watchLangfuseScores(sweeperMonitor))
	}
	if n.postgres != nil {
		follower := &postgres.Follower{
			Service: n.deletions, Pool: n.postgres, Monitor: deletionMonitor, Retention: n.RawRetention,
			Kafka: n.kafka, Client: n.client, ClickHouse: n.clickhouse,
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

package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/feed"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// Feed is what a process is told about the feed.
type Feed struct {
	// Settings take the place of the installation's. If they are nil, the process follows those.
	Settings    *catalog.Feed
	RegistryURL string
}

var errLegacyFeed = errors.New("the feed reads events_full, which the write mode legacy does not fill: " +
	"choose another write mode, or give --feed off")

// applyFeed makes the process's settings those of the installation.
func (n *node) applyFeed(ctx context.Context) error {
	current := n.catalog.Feed()
	wanted := current
	if n.Feed.Settings != nil {
		wanted = *n.Feed.Settings
	}
	if !wanted.IsOn() {
		// The records that the feed has published must still expire.
		wanted.Retention = current.Retention
	}
	if wanted.IsOn() && n.legacyMode() {
		return errLegacyFeed
	}
	switch {
	case wanted.Equal(current):
		if wanted.IsOn() {
			n.Log.Info("the feed is on, until a process is started with --feed off", describeFeed(wanted)...)
		}
		return nil
	case !wanted.IsOn():
		n.Log.Warn("switching the feed off for all processes: its consumers will miss rows and deletions")
		wanted.OffSince = time.Now().UTC()
	case current.IsOn():
		n.Log.Warn("changing the feed's settings for all processes", describeFeed(wanted)...)
	default:
		if err := CreateFeedTopics(ctx, n.kafka, n.catalog); err != nil {
			return fmt.Errorf("switch the feed on, whose topics `tracefold migrate --feed` makes too: %w", err)
		}
		n.Log.Info("switching the feed on for all processes; `tracefold feed resend` sends what was stored "+
			"or deleted while it was off", describeFeed(wanted)...)
	}
	return n.catalog.SetFeed(ctx, wanted)
}

func describeFeed(settings catalog.Feed) []any {
	return []any{"encoding", settings.Encoding, "fields", settings.Fields, "retention", settings.Retention}
}

// CreateFeedTopics creates those that are missing, with as many partitions as the installation has.
func CreateFeedTopics(ctx context.Context, cluster *kafka.Cluster, current *catalog.Catalog) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, err := cluster.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	return cluster.CreateFeedTopics(ctx, kadm.NewClient(client), current.PartitionCount())
}

// startFeed runs the feed's stage whenever the feed is on.
func (n *node) startFeed() {
	monitor := n.newMonitor(kafka.Feed)
	operators := monitor.Control
	monitor.Control = func() stage.Control {
		if !n.kafka.HasFeed() {
			return stage.Control{State: stage.Stopped}
		}
		return operators()
	}
	n.start(feed.New(feed.Config{
		Kafka:       n.kafka,
		Store:       feed.NewStore(n.clickhouse),
		Raw:         n.raw,
		Monitor:     monitor,
		Deletions:   n.deletions,
		Settings:    n.catalog.Feed,
		RegistryURL: n.Feed.RegistryURL,
		ReadBytes:   feed.DefaultReadBytes / (defaultMemory / min(n.Memory, defaultMemory)),
	}).Run)
}

// watchLangfuseScores returns the job that tells the feed of the scores that Langfuse writes.
func (n *node) watchLangfuseScores(monitor jobs.Monitor) jobs.Job {
	return jobs.Func(func(ctx context.Context) {
		// Each term begins from the bucket, because another process may have led meanwhile.
		watcher := &feed.ScoreWatcher{Kafka: n.kafka, Producer: n.client, ClickHouse: n.clickhouse, Raw: n.raw}
		jobs.Repeat(ctx, monitor, jobs.Step{
			Action: "look for Langfuse's scores for the feed", Interval: feed.WatchInterval, Do: watcher.Watch,
		})
	})
}

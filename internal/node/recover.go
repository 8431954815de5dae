package node

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs/gaps"
	"github.com/tracefold/tracefold/internal/jobs/purge"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/internal/ops/recovery"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// restartWait is long enough for a processor that hears of a restart to stop taking batches.
const restartWait = 500 * time.Millisecond

// WithRecovery makes the lost tables and topics again, files all gaps in the catalog, and then calls f.
func (t *Target) WithRecovery(ctx context.Context, partitions int32, f func(recovery.Service) error) error {
	if t.IsEmbedded() {
		partitions = embeddedPartitions
	}
	if err := t.Migrate(ctx, partitions); err != nil {
		return err
	}
	return t.WithStores(ctx, func(s replay.Service) error {
		// The command prints the gaps, so the watcher need not log them.
		watcher := &gaps.Watcher{
			Kafka: s.Kafka, Admin: kadm.NewClient(s.Client), ClickHouse: s.ClickHouse, Raw: s.Raw, Catalog: s.Catalog,
			Log: slog.New(slog.DiscardHandler),
		}
		if err := watcher.Check(ctx); err != nil {
			return fmt.Errorf("look for gaps: %w", err)
		}
		return f(recovery.Service{Service: s})
	})
}

// PrepareRecovery readies the pipeline for recovered events. Afterwards all deletions are in force, and no processor
// remembers a row that has gone.
func (t *Target) PrepareRecovery(ctx context.Context, s recovery.Service, media Media) error {
	if err := t.restoreDeletions(ctx, s.Service, media); err != nil {
		return fmt.Errorf("restore the deletions: %w", err)
	}
	if err := connect.RequestRestart(ctx, s.Catalog, kafka.Processor); err != nil {
		return err
	}
	pace.Sleep(ctx, restartWait)
	return ctx.Err()
}

func (t *Target) restoreDeletions(ctx context.Context, s replay.Service, media Media) error {
	pool, err := t.Servers.Langfuse.open(t.IsEmbedded())
	if err != nil {
		return err
	}
	if pool != nil {
		defer pool.Close()
	}
	files, err := media.open(ctx, s.Raw, postgres.Media{Pool: pool, Bucket: t.Servers.Events.Bucket}, t.Log)
	if err != nil {
		return err
	}
	return purge.Restore(ctx, purge.Config{
		Service: Deletions(s),
		Stores:  purge.StoresOn(s.Kafka, s.Client, s.ClickHouse, s.Raw, s.Log),
		Media:   files,
		Monitor: stage.NewMonitor("deletion", t.Log, prometheus.NewRegistry()),
	})
}

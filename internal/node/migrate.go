package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/internal/ops/doctor"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// Migrate creates the tables and topics that the target lacks.
func (t *Target) Migrate(ctx context.Context, partitions int32) error {
	if err := connect.CheckPartitions(partitions); err != nil {
		return err
	}
	cluster, kafkaErr := t.openKafka()
	db, clickhouseErr := t.openClickHouse()
	store, bucketErr := t.OpenRaw(ctx)
	if err := errors.Join(kafkaErr, clickhouseErr, bucketErr); err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	return migrate(ctx, cluster, db, store, partitions, t.Log)
}

func migrate(
	ctx context.Context, cluster *kafka.Cluster, db *clickhouse.Client, store raw.Store, partitions int32,
	log *slog.Logger,
) error {
	if err := ddl.Migrate(ctx, db, log); err != nil {
		return fmt.Errorf("migrate ClickHouse: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, err := cluster.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if err := cluster.CreateTopics(ctx, admin, partitions); err != nil {
		return err
	}
	secureTopics(ctx, cluster, admin, log)
	current, err := catalog.Open(ctx, cluster, store, log)
	if err != nil {
		return err
	}
	defer current.Close()
	// Another migration may have created some of the topics, with another count. Topics that have been made again
	// need as many partitions as the lost ones had.
	created, err := kafka.Partitions(ctx, admin, cluster.Pointers())
	if err != nil {
		return err
	}
	partitions = max(created, current.PartitionCount())
	if err := cluster.Grow(ctx, admin, partitions); err != nil {
		return err
	}
	if cluster.HasFeed() {
		if err := cluster.CreateFeedTopics(ctx, admin, partitions); err != nil {
			return err
		}
	}
	return current.GrowPartitionCount(ctx, partitions)
}

// secureTopics turns off unclean elections, and warns of each setting that may still lose records. It does not fail,
// because the topics may be someone else's to change, and an upgrade must not wait for that.
func secureTopics(ctx context.Context, cluster *kafka.Cluster, admin *kadm.Client, log *slog.Logger) {
	if err := cluster.StopUncleanElections(ctx, admin); err != nil {
		log.Warn("cannot turn off unclean leader elections", "error", err)
	}
	for _, finding := range doctor.KafkaTopics(ctx, cluster, admin) {
		if finding.Level == doctor.Failure {
			log.Warn(finding.Check+": "+finding.Text, "remedy", finding.Mend)
		}
	}
}

// RecordLangfuse notes in the catalog what is shared with Langfuse, so that no process starts without the settings
// for it. The service comes from WithTables.
func (t *Target) RecordLangfuse(ctx context.Context, s replay.Service) (err error) {
	shared := s.Catalog.Langfuse()
	shared.Tables, err = ddl.Adopted(ctx, s.ClickHouse)
	if err != nil {
		return err
	}
	if err := s.Catalog.SetLangfuse(ctx, shared); err != nil {
		return err
	}
	pool, err := t.Servers.Langfuse.open(t.IsEmbedded())
	if err != nil || pool == nil {
		return err
	}
	defer pool.Close()
	return claimPostgres(ctx, pool, s.Catalog)
}

// LeaveLangfuse takes Langfuse's tables as our own, and forgets its Postgres. The service comes from WithTables.
func LeaveLangfuse(ctx context.Context, s replay.Service) error {
	return errors.Join(ddl.Own(ctx, s.ClickHouse), s.Catalog.SetLangfuse(ctx, catalog.Langfuse{}))
}

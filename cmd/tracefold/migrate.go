package main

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
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// maxPartitions is far more than one ClickHouse shard can use.
const maxPartitions = 512

type migrateCommand struct {
	Partitions      int32 `env:"TRACEFOLD_PARTITIONS" default:"12" help:"Partitions of each new topic: the most processes that can share a stage."`
	WithoutLangfuse bool  `help:"Stop running beside Langfuse, and take its tables as our own."`
	target
}

func (c *migrateCommand) Run(ctx context.Context, log *slog.Logger) error {
	if err := c.migrate(ctx, c.Partitions, log); err != nil {
		return err
	}
	cluster, badKafka := c.openKafka(log)
	db, badClickHouse := c.openClickHouse()
	if err := errors.Join(badKafka, badClickHouse); err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	if err := c.withCatalog(ctx, log, func(current *catalog.Catalog) error { return c.recordLangfuse(ctx, db, current) }); err != nil {
		return err
	}
	fmt.Printf("The tables in the database %s and the topics under %q are up to date.\n", db.Database(), cluster.Names)
	return nil
}

// recordLangfuse notes in the catalog what is shared with Langfuse, so that no process starts without the settings for it.
func (c *migrateCommand) recordLangfuse(ctx context.Context, db *clickhouse.Client, current *catalog.Catalog) (err error) {
	if c.WithoutLangfuse {
		return errors.Join(ddl.Own(ctx, db), current.SetLangfuse(ctx, catalog.Langfuse{}))
	}
	shared := current.Langfuse()
	if shared.Tables, err = ddl.Adopted(ctx, db); err != nil {
		return err
	}
	if err := current.SetLangfuse(ctx, shared); err != nil {
		return err
	}
	pool, err := c.Langfuse.open(c.local() != "")
	if err != nil || pool == nil {
		return err
	}
	defer pool.Close()
	return claimPostgres(ctx, pool, current)
}

// migrate creates the tables and topics that the target lacks.
func (t *target) migrate(ctx context.Context, partitions int32, log *slog.Logger) error {
	if partitions < 1 || partitions > maxPartitions {
		return fmt.Errorf("--partitions must be from 1 to %d", maxPartitions)
	}
	cluster, badKafka := t.openKafka(log)
	db, badClickHouse := t.openClickHouse()
	store, badBucket := t.openStore(ctx)
	if err := errors.Join(badKafka, badClickHouse, badBucket); err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	return migrate(ctx, cluster, db, store, partitions, log)
}

func migrate(
	ctx context.Context, cluster *kafka.Cluster, db *clickhouse.Client, store raw.Store, partitions int32, log *slog.Logger,
) error {
	if err := ddl.Migrate(ctx, db); err != nil {
		return fmt.Errorf("migrate ClickHouse: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return withAdmin(cluster, func(admin *kadm.Client) error {
		if err := cluster.CreateTopics(ctx, admin, partitions); err != nil {
			return err
		}
		current, err := catalog.Open(ctx, cluster, store, log)
		if err != nil {
			return err
		}
		defer current.Close()
		// Another migration may have created some of the topics, with another count. Topics that have been made again
		// need as many partitions as the lost ones had.
		if partitions, err = kafka.Partitions(ctx, admin, cluster.Pointers()); err != nil {
			return err
		}
		partitions = max(partitions, current.PartitionCount())
		if err := cluster.Grow(ctx, admin, partitions); err != nil {
			return err
		}
		return current.GrowPartitionCount(ctx, partitions)
	})
}

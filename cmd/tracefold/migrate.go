package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/clickhouse"
	"github.com/tracefold/tracefold/internal/kafka"
)

// maxPartitions keeps the owners of a row partition within what a commit's metadata may hold.
const maxPartitions = 200

type migrateCommand struct {
	Partitions int32 `env:"TRACEFOLD_PARTITIONS" default:"12" help:"Partitions of each new topic: the most processes that can share a stage."`
	target
}

func (c *migrateCommand) Run(ctx context.Context, log *slog.Logger) error {
	if c.Partitions < 1 || c.Partitions > maxPartitions {
		return fmt.Errorf("--partitions must be from 1 to %d", maxPartitions)
	}
	cluster, badKafka := c.openKafka(log)
	db, badClickHouse := c.openClickHouse()
	if err := errors.Join(badKafka, badClickHouse); err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	if err := migrate(ctx, cluster, db, c.Partitions); err != nil {
		return err
	}
	fmt.Printf("The tables in the database %s and the topics under %q are up to date.\n", db.Database(), cluster.Names)
	return nil
}

func migrate(ctx context.Context, cluster *kafka.Cluster, db *clickhouse.Client, partitions int32) error {
	if err := ddl.Migrate(ctx, db); err != nil {
		return fmt.Errorf("migrate ClickHouse: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return withAdmin(cluster, func(admin *kadm.Client) error { return cluster.CreateTopics(ctx, admin, partitions) })
}

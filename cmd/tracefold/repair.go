package main

import (
	"context"
	"log/slog"

	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

type repairCommands struct {
	Raw        rawCommand        `cmd:"" help:"Print the original events behind a row."`
	Replay     replayCommand     `cmd:"" help:"Process a project's raw events again, beside live traffic."`
	Recover    recoverCommand    `cmd:"" help:"Bring back from the bucket what Kafka or ClickHouse has lost."`
	Reprice    repriceCommand    `cmd:"" help:"Work out the costs of a model's stored calls again, at today's prices."`
	DLQ        dlqCommand        `cmd:"" name:"dlq" help:"See, replay and discard dead letters."`
	Tenants    tenantsCommand    `cmd:"" help:"See what projects send; pin, pause or limit one."`
	Partitions partitionsCommand `cmd:"" help:"Show or grow the number of partitions."`
}

// withPipeline calls f with the parts that need only Kafka.
func (t *target) withPipeline(ctx context.Context, log *slog.Logger, f func(replay.Service) error) error {
	return t.withCatalog(ctx, log, func(current *catalog.Catalog) error {
		cluster, err := t.openKafka(log)
		if err != nil {
			return err
		}
		client, err := cluster.Client()
		if err != nil {
			return err
		}
		defer client.Close()
		return f(replay.Service{Kafka: cluster, Client: client, Catalog: current, Log: log})
	})
}

// withTables is withPipeline with ClickHouse too.
func (t *target) withTables(ctx context.Context, log *slog.Logger, f func(replay.Service) error) error {
	return t.withPipeline(ctx, log, func(s replay.Service) (err error) {
		if s.ClickHouse, err = t.openClickHouse(); err != nil {
			return err
		}
		defer func() { _ = s.ClickHouse.Close() }()
		return f(s)
	})
}

func (t *target) openStore(ctx context.Context) (raw.Store, error) {
	if t.local() == "" {
		store, _, err := t.openRaw(ctx)
		return store, err
	}
	objects, err := objstore.AttachDir(t.local().Objects())
	return raw.Store{Objects: objects}, err
}

// periodFlags have the fields of a replay.Period.
type periodFlags struct {
	From string `required:"" placeholder:"TIME" help:"Start: a time with its zone, a date (UTC), or a duration before now such as 2h or 3d."`
	To   string `required:"" placeholder:"TIME" help:"End, which is not included. It may also be \"now\"."`
}

package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/langfuse/bullmq"
	"github.com/tracefold/tracefold/internal/ops/doctor"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

type doctorCommand struct {
	outputFlags
	target
	Media     bucketFlags `embed:"" prefix:"media-s3-" envprefix:"LANGFUSE_S3_MEDIA_UPLOAD_" group:"Bucket for media, if there is one"`
	WriteMode string      `group:"Beside Langfuse" env:"LANGFUSE_MIGRATION_V4_WRITE_MODE" help:"The mode that Langfuse runs in."`
}

type check = func(context.Context) []doctor.Finding

// opened makes a check of a server whose settings may already be wrong.
func opened[T any](name string, open func(context.Context) (T, error), examine func(context.Context, T) []doctor.Finding) check {
	return func(ctx context.Context) []doctor.Finding {
		server, err := open(ctx)
		if err != nil {
			return []doctor.Finding{doctor.Fail(name, err.Error(), "Run doctor with the settings that `serve` has, or with the --data-dir of a running `up`.")}
		}
		return examine(ctx, server)
	}
}

func (c *doctorCommand) checks(log *slog.Logger) []check {
	checks := []check{
		opened("Kafka", func(context.Context) (*kafka.Cluster, error) { return c.openKafka(log) }, doctor.Kafka),
		opened("ClickHouse", func(context.Context) (*clickhouse.Client, error) { return c.openClickHouse() }, func(ctx context.Context, db *clickhouse.Client) []doctor.Finding {
			defer func() { _ = db.Close() }()
			adopted, _ := ddl.Adopted(ctx, db) // The check of the tables reports why this may fail.
			findings := append(doctor.ClickHouse(ctx, db), c.checkMode(adopted)...)
			if c.Langfuse.named(c.local() != "") && db.Ping(ctx) == nil {
				findings = append(findings, doctor.Statements(ctx, db))
			}
			return findings
		}),
		opened("Bucket", c.openStore, func(ctx context.Context, store raw.Store) []doctor.Finding {
			return doctor.Bucket(ctx, "Bucket", store.Objects, store.Prefix+"tracefold/")
		}),
	}
	if c.Media.Bucket != "" {
		checks = append(checks, opened("Media bucket", c.Media.open, func(ctx context.Context, bucket *objstore.S3) []doctor.Finding {
			return doctor.Bucket(ctx, "Media bucket", bucket, c.Media.Prefix)
		}))
	}
	if embedded := c.local() != ""; c.Langfuse.named(embedded) {
		checks = append(checks,
			opened("Postgres", func(context.Context) (*pgxpool.Pool, error) { return c.Langfuse.open(embedded) }, doctor.Postgres),
			opened("Redis", func(context.Context) (*bullmq.Queues, error) { return c.Langfuse.Redis.open() }, doctor.Redis))
	}
	return checks
}

func (c *doctorCommand) checkMode(adopted bool) []doctor.Finding {
	if (adopted || c.Langfuse.named(c.local() != "")) && c.WriteMode == "" {
		return []doctor.Finding{doctor.Fail("Write mode", "it is not set, so no process starts", errNoWriteMode.Error()+".")}
	}
	return nil
}

func (c *doctorCommand) Run(ctx context.Context, log *slog.Logger) error {
	findings, failures := doctor.Run(ctx, c.checks(log)...), 0
	for _, f := range findings {
		if f.Level == doctor.Failure {
			failures++
		}
	}
	if err := c.print(findings, func() {
		for _, f := range findings {
			if fmt.Printf("%-8s %s: %s\n", f.Level, f.Check, cell(f.Text)); f.Mend != "" {
				fmt.Printf("%-8s → %s\n", "", cell(f.Mend))
			}
		}
	}); err != nil || failures == 0 {
		return err
	}
	return fmt.Errorf("%d of %d checks failed", failures, len(findings))
}

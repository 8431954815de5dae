package node

import (
	"context"
	"slices"

	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/ops/doctor"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// Examine runs the doctor's checks on every server that is named. The media bucket may have no name, and secretKey,
// which is any of Langfuse's, may be empty.
func (t *Target) Examine(ctx context.Context, mediaBucket Bucket, writeMode, secretKey string) []doctor.Finding {
	checks := []doctor.Check{
		t.examineKafka,
		func(ctx context.Context) []doctor.Finding { return t.examineClickHouse(ctx, writeMode) },
		func(ctx context.Context) []doctor.Finding { return t.examineEvents(ctx, mediaBucket.Bucket == "") },
	}
	if mediaBucket.Bucket != "" {
		checks = append(checks, mediaBucket.examineMedia)
	}
	if t.Servers.Langfuse.named(t.IsEmbedded()) {
		examinePostgres := func(ctx context.Context) []doctor.Finding { return t.examinePostgres(ctx, secretKey) }
		checks = append(checks, examinePostgres, t.examineRedis)
	}
	if t.Servers.Langfuse.URL != "" {
		checks = append(checks, t.examineLangfuseURL)
	}
	findings := doctor.Run(ctx, checks...)
	// The processes' reports and the catalog can be read only from servers that work.
	if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Failure }) {
		return findings
	}
	return append(findings, doctor.Run(ctx, t.examineShared, t.examineFeed, t.examinePipeline)...)
}

func (t *Target) examineFeed(ctx context.Context) (findings []doctor.Finding) {
	// The check of the pipeline reports why this may fail.
	_ = t.WithPipeline(ctx, func(s replay.Service) error {
		findings = doctor.Feed(ctx, s.Kafka, s.Client)
		return nil
	})
	return findings
}

func (t *Target) examinePipeline(ctx context.Context) (findings []doctor.Finding) {
	err := t.WithTracker(ctx, func(tracker *status.Tracker) error {
		overview, err := tracker.Overview(ctx)
		if err == nil {
			findings = doctor.Pipeline(overview)
		}
		return err
	})
	if err != nil {
		return []doctor.Finding{doctor.Fail("Gaps", err.Error(), "Run `tracefold status` with the same settings.")}
	}
	return findings
}

// badSettings is the finding for a server that cannot even be opened.
func badSettings(server string, err error) []doctor.Finding {
	const mend = "Run doctor with the settings that `serve` has, or with the --data-dir of a running `up`."
	return []doctor.Finding{doctor.Fail(server, err.Error(), mend)}
}

func (t *Target) examineKafka(ctx context.Context) []doctor.Finding {
	cluster, err := t.openKafka()
	if err != nil {
		return badSettings("Kafka", err)
	}
	return doctor.Kafka(ctx, cluster)
}

func (t *Target) examineClickHouse(ctx context.Context, writeMode string) []doctor.Finding {
	db, err := t.openClickHouse()
	if err != nil {
		return badSettings("ClickHouse", err)
	}
	defer func() { _ = db.Close() }()
	findings := doctor.ClickHouse(ctx, db)
	besideLangfuse := t.Servers.Langfuse.named(t.IsEmbedded())
	adopted, _ := ddl.Adopted(ctx, db) // The check of the tables reports why this may fail.
	if (adopted || besideLangfuse) && writeMode == "" {
		unset := doctor.Fail("Write mode", "it is not set, so no process starts", errNoWriteMode.Error()+".")
		findings = append(findings, unset)
	}
	if besideLangfuse && db.Ping(ctx) == nil {
		findings = append(findings, doctor.Statements(ctx, db))
	}
	return findings
}

func (t *Target) examineEvents(ctx context.Context, holdsMedia bool) []doctor.Finding {
	store, err := t.OpenRaw(ctx)
	if err != nil {
		return badSettings("Bucket", err)
	}
	return doctor.Bucket(ctx, "Bucket", store.Objects, store.Prefix+"tracefold/", holdsMedia)
}

func (b Bucket) examineMedia(ctx context.Context) []doctor.Finding {
	bucket, err := b.open(ctx)
	if err != nil {
		return badSettings("Media bucket", err)
	}
	return doctor.Bucket(ctx, "Media bucket", bucket, b.Prefix, true)
}

func (t *Target) examinePostgres(ctx context.Context, secretKey string) []doctor.Finding {
	pool, err := t.Servers.Langfuse.open(t.IsEmbedded())
	if err != nil {
		return badSettings("Postgres", err)
	}
	defer pool.Close()
	return doctor.Postgres(ctx, pool, t.Servers.Langfuse.Salt, secretKey)
}

// examineShared compares the settings with what the installation is known to share with a Langfuse.
func (t *Target) examineShared(ctx context.Context) []doctor.Finding {
	err := t.WithCatalog(ctx, func(current *catalog.Catalog) error { return t.checkShared(ctx, current) })
	if err != nil {
		return []doctor.Finding{doctor.Fail("Langfuse", err.Error(), "Give the variables as Langfuse has them.")}
	}
	return nil
}

func (t *Target) checkShared(ctx context.Context, current *catalog.Catalog) error {
	shared := current.Langfuse()
	pool, err := t.Servers.Langfuse.open(t.IsEmbedded())
	if err != nil {
		return err
	}
	if pool == nil {
		// With Langfuse's tables and no project of its own, the installation would refuse every key.
		if shared.Postgres != "" || (shared.Tables && len(current.Projects.All()) == 0) {
			return errNoPostgres
		}
		return nil
	}
	defer pool.Close()
	id, err := postgres.Identify(ctx, pool)
	if err == nil && shared.Postgres != "" && shared.Postgres != id {
		return errOtherPostgres
	}
	return err
}

func (t *Target) examineLangfuseURL(ctx context.Context) []doctor.Finding {
	return []doctor.Finding{doctor.LangfuseURL(ctx, t.Servers.Langfuse.URL)}
}

func (t *Target) examineRedis(ctx context.Context) []doctor.Finding {
	queues, err := t.Servers.Langfuse.Redis.open()
	if err != nil {
		return badSettings("Redis", err)
	}
	return doctor.Redis(ctx, queues)
}

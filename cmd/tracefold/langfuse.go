package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/internal/base/role"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// langfuseFlags name the Postgres of a Langfuse to run beside.
type langfuseFlags struct {
	DatabaseURL string     `name:"database-url" env:"DATABASE_URL" placeholder:"URL" help:"Langfuse's Postgres, from which projects, keys, prices, prompts and score configs then come."`
	Salt        string     `env:"SALT" help:"Langfuse's salt for API keys."`
	Redis       redisFlags `embed:"" prefix:"redis-"`
}

// named reports whether a Langfuse is meant. Many programs read DATABASE_URL, so a shell that has it for another
// must not change `up`: there it counts only with SALT.
func (f *langfuseFlags) named(embedded bool) bool {
	return f.DatabaseURL != "" && (f.Salt != "" || !embedded)
}

// open returns nil if no Langfuse is meant.
func (f *langfuseFlags) open(embedded bool) (*pgxpool.Pool, error) {
	if !f.named(embedded) {
		return nil, nil
	}
	if f.Salt == "" {
		return nil, errors.New("DATABASE_URL names a Langfuse to run beside, so set SALT to that Langfuse's, or unset DATABASE_URL")
	}
	return postgres.Connect(f.DatabaseURL)
}

var (
	errNoWriteMode = errors.New("beside Langfuse, set LANGFUSE_MIGRATION_V4_WRITE_MODE to the mode that Langfuse runs in: legacy, dual, " +
		"or events_only, which is its default. Its UI reads other tables in each")
	errNoPostgres = errors.New("this installation runs beside Langfuse, so set DATABASE_URL and SALT; " +
		"if Langfuse is gone for good, run `tracefold migrate --without-langfuse`")
	errOtherPostgres = errors.New("DATABASE_URL names another Langfuse than the one that this installation runs beside; " +
		"if that is meant, run `tracefold migrate --without-langfuse` and then `tracefold migrate`")
)

// sharesTables reports whether Langfuse has written rows, or may edit them.
func (n *node) sharesTables() bool { return n.postgres != nil || n.catalog.Langfuse().Tables }

// joinLangfuse refuses settings that do not fit what is shared with Langfuse, and attaches its Postgres to the catalog.
// A Postgres that is away does not stop the start: requests are told to come again, and the processor waits.
func (n *node) joinLangfuse(ctx context.Context, flags langfuseFlags) error {
	switch {
	case n.sharesTables() && n.WriteMode == "":
		return errNoWriteMode
	case n.postgres == nil && n.catalog.Langfuse().Postgres != "":
		return errNoPostgres
	case n.postgres == nil:
		return nil
	}
	var err error
	if n.queues, err = flags.Redis.open(); err != nil {
		return err
	}
	if n.queues == nil && n.has(role.Propagation) {
		n.log.Warn("no Redis is named, so Langfuse's evaluators get no jobs; set REDIS_CONNECTION_STRING as Langfuse has it")
	}
	n.source = postgres.Attach(postgres.Config{Pool: n.postgres, Salt: flags.Salt, KeyGrace: n.KeyGrace, Catalog: n.catalog, Log: n.log})
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if err = claimPostgres(limited, n.postgres, n.catalog); err == nil {
		err = n.source.Sync(limited)
	}
	if err != nil && (isOutage(err) || postgres.IsOutage(err)) {
		n.log.Warn("cannot reach Langfuse's Postgres, starting without it", "error", err)
		return nil
	}
	return err
}

// claimPostgres records which Langfuse the installation runs beside, and refuses another.
func claimPostgres(ctx context.Context, pool *pgxpool.Pool, current *catalog.Catalog) error {
	differences, _, err := postgres.Examine(ctx, pool)
	if len(differences) > 0 {
		return fmt.Errorf("DATABASE_URL does not name the database of Langfuse 4.16 or later: %s", strings.Join(differences, "; "))
	}
	var id string
	if err == nil {
		id, err = postgres.Identify(ctx, pool)
	}
	if err != nil {
		return fmt.Errorf("check Langfuse's Postgres: %w", err)
	}
	shared := current.Langfuse()
	if shared.Postgres != "" && shared.Postgres != id {
		return errOtherPostgres
	}
	shared.Postgres = id
	return current.SetLangfuse(ctx, shared)
}

// followLangfuse keeps the catalog current for as long as the roles run.
func (n *node) followLangfuse() {
	if n.source == nil {
		return
	}
	began := time.Now()
	n.metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tracefold_langfuse_catalog_age_seconds", Help: "Time since Langfuse's Postgres was last read.",
	}, func() float64 { return min(n.source.Age(), time.Since(began)).Seconds() }))
	n.start(n.source.Run)
}

// unnamedLangfuse is the source of a command that lacks the settings for the installation's Langfuse.
type unnamedLangfuse struct{}

func (unnamedLangfuse) Sync(context.Context) error { return errNoPostgres }

func (unnamedLangfuse) Authenticate(context.Context, catalog.Credentials) (catalog.Key, error) {
	return catalog.Key{}, errNoPostgres
}

// attachLangfuse gives a command's catalog its source, if it has one. A command that needs no project must work
// while Postgres is away, so that is only a warning.
func (t *target) attachLangfuse(ctx context.Context, current *catalog.Catalog, log *slog.Logger) (release func(), err error) {
	release = func() {}
	switch recorded := current.Langfuse().Postgres != ""; {
	case t.Langfuse.named(true) && (recorded || t.local() == ""):
		pool, err := t.Langfuse.open(true)
		if err != nil {
			return nil, err
		}
		release = pool.Close
		postgres.Attach(postgres.Config{Pool: pool, Catalog: current, Log: log})
	case recorded:
		current.Attach(unnamedLangfuse{})
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if err := current.SyncSource(ctx); err != nil {
		warn("no projects are known: " + err.Error())
	}
	return release, nil
}

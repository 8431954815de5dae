package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/role"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// checkTimeout is how long the start waits to hear whether ClickHouse's and S3's settings are right.
const checkTimeout = 5 * time.Second

type serveCommand struct {
	Roles       roles  `env:"TRACEFOLD_ROLES" default:"api,processor,writer,propagation,query,jobs" help:"Roles of this process."`
	Listen      string `env:"TRACEFOLD_LISTEN" default:":3000" help:"Address for SDKs and exporters, in the roles api and query."`
	AdminListen string `env:"TRACEFOLD_ADMIN_LISTEN" default:"127.0.0.1:8083" help:"Address for metrics and operators."`
	AdminToken  string `env:"TRACEFOLD_ADMIN_TOKEN" help:"Token for the admin port. Unset, that serves only metrics and health."`
	// The variable is Langfuse's, for the same purpose.
	EncryptionKey string `env:"ENCRYPTION_KEY" help:"Key that the secrets of scheduled exports are encrypted with, in the roles jobs and propagation."`
	serverFlags
	pipelineFlags
}

func (c *serveCommand) Run(ctx context.Context, log *slog.Logger) (err error) {
	n := &node{pipelineFlags: &c.pipelineFlags, roles: c.Roles, adminToken: c.AdminToken, encryptionKey: c.EncryptionKey, log: log}
	var bucket *objstore.S3
	var errs [5]error
	errs[0] = c.check()
	n.kafka, errs[1] = c.Kafka.open(log)
	n.clickhouse, errs[2] = c.ClickHouse.open()
	n.raw, bucket, errs[3] = c.openRaw(ctx)
	n.postgres, errs[4] = c.Langfuse.open(false)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	defer func() { _ = n.clickhouse.Close() }()
	if n.media, err = c.Media.open(ctx, n.raw, "", postgres.Media{Pool: n.postgres, Bucket: c.Events.Bucket}, log); err != nil {
		return err
	}
	if n.listeners, err = c.listen(); err != nil {
		return err
	}
	if err := checkStores(ctx, n.clickhouse, bucket, n.raw.Folder(raw.Events), log); err != nil {
		return err
	}
	if n.catalog, err = awaitCatalog(ctx, n.kafka, n.raw, log); err != nil {
		return err
	}
	defer n.catalog.Close()
	if err := n.joinLangfuse(ctx, c.Langfuse); err != nil {
		return err
	}
	return n.run(ctx, func() error {
		log.Info("ready", "version", version, "roles", c.Roles)
		return nil
	})
}

func (c *serveCommand) listen() (open listeners, err error) {
	if slices.Contains(c.Roles, role.API) || slices.Contains(c.Roles, role.Query) {
		if open.public, err = listen("listen", c.Listen); err != nil {
			return open, err
		}
	}
	if slices.Contains(c.Roles, role.API) {
		if open.grpc, err = listen("grpc-listen", c.GRPCListen); err != nil {
			return open, err
		}
	}
	open.admin, err = listen("admin-listen", c.AdminListen)
	return open, err
}

// checkStores fails on a wrong setting, but not on a server that is away: the API needs no ClickHouse,
// and the other roles wait for theirs.
func checkStores(ctx context.Context, db *clickhouse.Client, bucket *objstore.S3, folder string, log *slog.Logger) error {
	for name, check := range map[string]func(context.Context) error{
		"ClickHouse": func(ctx context.Context) error { return ddl.Check(ctx, db) },
		"the bucket": func(ctx context.Context) error { return bucket.CheckPrefix(ctx, folder) },
	} {
		limited, cancel := context.WithTimeout(ctx, checkTimeout)
		err := check(limited)
		cancel()
		if err != nil && !isOutage(err) {
			return fmt.Errorf("check %s: %w", name, err)
		} else if err != nil {
			log.Warn("cannot reach "+name+", starting without it", "error", err)
		}
	}
	return nil
}

// isOutage reports whether err says that a server is away, and not that it refuses us.
func isOutage(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	status, answered := errors.AsType[interface {
		error
		HTTPStatusCode() int
	}](err)
	return network || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF) || kerr.IsRetriable(err) ||
		(answered && status.HTTPStatusCode() >= 500) || (clickhouse.Code(err) != 0 && clickhouse.Classify(err) == clickhouse.Transient)
}

// awaitCatalog waits for Kafka, without which no role can do anything.
func awaitCatalog(ctx context.Context, cluster *kafka.Cluster, store raw.Store, log *slog.Logger) (*catalog.Catalog, error) {
	for {
		current, err := openCatalog(ctx, cluster, store, log)
		if err == nil || !isOutage(err) {
			return current, err
		}
		log.Warn("waiting for Kafka", "error", err)
		if !pace.Sleep(ctx, time.Second) {
			return nil, err
		}
	}
}

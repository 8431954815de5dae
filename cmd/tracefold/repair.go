package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/tracefold/tracefold/internal/catalog"
	"github.com/tracefold/tracefold/internal/objstore"
	"github.com/tracefold/tracefold/internal/raw"
	"github.com/tracefold/tracefold/internal/replay"
)

type repairCommands struct {
	Raw        rawCommand        `cmd:"" help:"Print the original events behind a row."`
	Replay     replayCommand     `cmd:"" help:"Process a project's raw events again, beside live traffic."`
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

// progressLine shows progress on standard error: in place on a terminal, else a line every few seconds.
type progressLine struct {
	unit  string
	last  replay.Progress
	shown time.Time
}

func (l *progressLine) report(p replay.Progress) {
	inPlace, every := term.IsTerminal(int(os.Stderr.Fd())), 5*time.Second
	if inPlace {
		every = 200 * time.Millisecond
	}
	if p.Phase == l.last.Phase && time.Since(l.shown) < every {
		return
	}
	l.last, l.shown = p, time.Now()
	percent := int64(100)
	if p.Total > 0 {
		percent = 100 * p.Scanned / p.Total
	}
	line := fmt.Sprintf("%3d%% read, %d %s sent, %d stored: %s", percent, p.Sent, l.unit, p.Stored, p.Phase)
	if inPlace {
		fmt.Fprint(os.Stderr, "\r\x1b[K", line)
	} else {
		fmt.Fprintln(os.Stderr, line)
	}
}

func (l *progressLine) end() {
	if !l.shown.IsZero() && term.IsTerminal(int(os.Stderr.Fd())) {
		fmt.Fprintln(os.Stderr)
	}
}

func warn(text string) { fmt.Fprintln(os.Stderr, "Warning:", cell(text)) }

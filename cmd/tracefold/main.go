// Command tracefold is Langfuse's ingestion pipeline on Kafka.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

// version is set by the Makefile.
var version = "dev"

type commands struct {
	Up       upCommand       `cmd:"" help:"Run everything on this machine, with Kafka, ClickHouse and the object store built in."`
	Serve    serveCommand    `cmd:"" help:"Run some or all roles against your own Kafka, ClickHouse and object store."`
	Migrate  migrateCommand  `cmd:"" help:"Create or upgrade the tables and topics."`
	Projects projectsCommand `cmd:"" help:"Manage projects."`
	Keys     keysCommand     `cmd:"" help:"Manage API keys."`
	Prices   pricesCommand   `cmd:"" help:"Manage the model prices that all projects share."`
	SQL      sqlCommand      `cmd:"" name:"sql" help:"Query the tables."`
	Demo     demoCommand     `cmd:"" help:"Send a few traces and show how they are stored."`
	Delete   deleteCommand   `cmd:"" help:"Delete traces, scores, or all traces of a user."`
	connectCommands
	repairCommands
	exportCommands
	Feed     feedCommand     `cmd:"" help:"Send stored rows to the feed again."`
	Backfill backfillCommand `cmd:"" help:"Copy the history in traces and observations to the events tables."`
	Doctor   doctorCommand   `cmd:"" help:"Check every connection, right, schema, topic and clock."`
	Engine   engineCommand   `cmd:"" help:"Fetch the embedded ClickHouse engine if it is missing, and print its path."`

	Version   kong.VersionFlag `help:"Print the version."`
	LogLevel  slog.Level       `env:"TRACEFOLD_LOG_LEVEL" default:"info" help:"debug, info, warn or error."`
	LogFormat string           `env:"TRACEFOLD_LOG_FORMAT" default:"text" enum:"text,json" help:"text or json."`
}

func newParser(into *commands) *kong.Kong {
	return kong.Must(into,
		kong.Name("tracefold"),
		kong.Description("Langfuse's ingestion pipeline, rebuilt on Kafka."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		defaults(),
	)
}

func main() {
	dropEmptyVariables()
	var cli commands
	parser := newParser(&cli)
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	parser.FatalIfErrorf(err)

	options := &slog.HandlerOptions{Level: cli.LogLevel}
	log := slog.New(slog.NewTextHandler(os.Stderr, options))
	if cli.LogFormat == "json" {
		log = slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	// The first signal drains. A second one ends the process at once, which loses nothing either.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	command.BindTo(ctx, (*context.Context)(nil))
	if err := command.Run(log); err != nil {
		fmt.Fprintln(os.Stderr, "tracefold:", err)
		os.Exit(1)
	}
}

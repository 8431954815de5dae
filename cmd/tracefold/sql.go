package main

import (
	"cmp"
	"context"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/node"
)

type sqlCommand struct {
	Query  string `arg:"" help:"A ClickHouse statement, or - to read it from standard input."`
	Format string `help:"A ClickHouse output format, such as JSONEachRow or CSVWithNames. By default a table on a terminal, else tab-separated."`
	targetFlags
}

func (c *sqlCommand) Run(ctx context.Context, target *node.Target) error {
	defaultFormat := "TabSeparated"
	if term.IsTerminal(int(os.Stdout.Fd())) {
		defaultFormat = "PrettyCompact"
	}
	return target.WithClickHouse(func(db *clickhouse.Client) error {
		if c.Query == "-" {
			query, err := io.ReadAll(os.Stdin)
			if err != nil {
				return err
			}
			c.Query = string(query)
		}
		return db.Stream(ctx, c.Query, cmp.Or(c.Format, defaultFormat), os.Stdout)
	})
}

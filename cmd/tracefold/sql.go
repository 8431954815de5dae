package main

import (
	"context"
	"io"
	"os"

	"golang.org/x/term"
)

type sqlCommand struct {
	Query  string `arg:"" help:"A ClickHouse statement, or - to read it from standard input."`
	Format string `help:"A ClickHouse output format, such as JSONEachRow or CSVWithNames. By default a table on a terminal, else tab-separated."`
	target
}

func (c *sqlCommand) Run(ctx context.Context) error {
	db, err := c.openClickHouse()
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	if c.Query == "-" {
		query, err := io.ReadAll(os.Stdin)
		if err != nil {
			return err
		}
		c.Query = string(query)
	}
	if c.Format == "" {
		if c.Format = "TabSeparated"; term.IsTerminal(int(os.Stdout.Fd())) {
			c.Format = "PrettyCompact"
		}
	}
	return db.Stream(ctx, c.Query, c.Format, os.Stdout)
}

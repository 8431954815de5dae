package main

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/alecthomas/kong"

	"github.com/tracefold/tracefold/internal/catalog"
	"github.com/tracefold/tracefold/internal/pricing"
)

type pricesCommand struct {
	Import pricesImport `cmd:"" help:"Add or update models from a price file, ours or Langfuse's default-model-prices.json."`
	Set    pricesSet    `cmd:"" help:"Give one model name a price, in one project or in all."`
	Export pricesExport `cmd:"" help:"Print the shared models as a price file."`
	target
}

type pricesImport struct {
	File kong.FileContentFlag `arg:"" help:"The price file."`
}

func (c *pricesImport) Run(ctx context.Context, log *slog.Logger, parent *pricesCommand) error {
	models, err := pricing.ParseList(c.File)
	if err != nil {
		return err
	}
	return parent.withCatalog(ctx, log, func(current *catalog.Catalog) error {
		// Only what changes is written, because the catalog keeps every entry for ever.
		changed, outdated := map[string]pricing.Model{}, 0
		before, after := current.Prices(), pricing.NewBook(models, nil)
		for _, model := range models {
			was, _ := before.Model("", model.ID)
			is, _ := after.Model("", model.ID)
			switch {
			case model.UpdatedAt.Before(was.UpdatedAt):
				outdated++
			case !bytes.Equal(pricing.FormatList([]pricing.Model{was}), pricing.FormatList([]pricing.Model{is})):
				changed[model.ID] = model
			}
		}
		if err := current.Imported.PutAll(ctx, changed); err != nil {
			return err
		}
		fmt.Printf("Of %d models, %d are new or changed. %d were left out because the one in use has a later update time.\n", len(models), len(changed), outdated)
		return nil
	})
}

type pricesExport struct{}

func (pricesExport) Run(ctx context.Context, log *slog.Logger, parent *pricesCommand) error {
	return parent.withCatalog(ctx, log, func(current *catalog.Catalog) error {
		_, err := os.Stdout.Write(pricing.FormatList(current.Prices().Models("")))
		return err
	})
}

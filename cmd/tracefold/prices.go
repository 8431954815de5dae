package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/pricing/lists"
)

type pricesCommand struct {
	Set    pricesSet    `cmd:"" help:"Give one model name a price, in one project or in all."`
	Import pricesImport `cmd:"" help:"Add or update models from a price file, or from the list of Langfuse, LiteLLM or genai-prices."`
	Export pricesExport `cmd:"" help:"Print the shared models as a price file."`
	targetFlags
}

type pricesImport struct {
	File kong.FileContentFlag `arg:"" help:"The price file."`
}

func (c *pricesImport) Run(ctx context.Context, target *node.Target) error {
	file, err := lists.Read(c.File)
	if err != nil {
		return err
	}
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		plan, err := file.Plan(current.Imported.All(), time.Now())
		if err != nil {
			return err
		}
		if err := current.Imported.PutAll(ctx, plan.Changed); err != nil {
			return err
		}
		fmt.Print(plan.Report)
		return nil
	})
}

type pricesExport struct{}

func (pricesExport) Run(ctx context.Context, target *node.Target) error {
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		_, err := os.Stdout.Write(pricing.FormatList(current.Prices().Models("")))
		return err
	})
}

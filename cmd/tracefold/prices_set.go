package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/tracefold/tracefold/internal/jobs/unpriced"
	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// priceScale is the power of ten of the units that a typed price is for.
const priceScale = 6

type pricesSet struct {
	Model     string   `arg:"" help:"The model's name, as clients send it or as status shows it."`
	Project   *string  `help:"Id or name of the project. By default the price is for all."`
	Input     *string  `placeholder:"DOLLARS" help:"The price of a million input tokens."`
	Output    *string  `placeholder:"DOLLARS" help:"The price of a million output tokens."`
	Total     *string  `placeholder:"DOLLARS" help:"The price of a million tokens, for calls that give only a total."`
	Price     []string `placeholder:"KEY=DOLLARS" sep:"none" help:"The price of a million units of another usage key. It may be repeated."`
	Tokenizer string   `enum:",openai,claude" default:"" help:"Count the text of calls without usage: openai or claude."`
}

func (c *pricesSet) Run(ctx context.Context, target *node.Target) error {
	prices, err := c.prices()
	if err != nil {
		return err
	}
	change := unpriced.PriceChange{
		Name: unpriced.Unescape(strings.TrimSpace(c.Model)), Prices: prices, Tokenizer: c.Tokenizer,
	}
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		if current.Attached() {
			return catalog.ErrLangfuseOwns
		}
		if c.Project != nil {
			project, err := current.FindProject(*c.Project)
			if err != nil {
				return err
			}
			change.ProjectID = project.ID
		}
		models, err := change.Apply(ctx, current)
		if err != nil {
			return err
		}
		telemetry.Audit(ctx, target.Log, "set price", "model", change.Name, "project", change.ProjectID)
		fmt.Println("New calls have these prices, in dollars for a million units. " +
			"Stored calls keep their costs until `tracefold reprice`.")
		// The model may have inherited usage keys and tier names that a tenant wrote.
		for line := range strings.Lines(string(pricing.FormatList(models))) {
			fmt.Println(cell(strings.TrimSuffix(line, "\n")))
		}
		return nil
	})
}

// prices returns the dollars for one unit of each usage key that the flags name.
func (c *pricesSet) prices() (map[string]usage.Decimal, error) {
	pairs := c.Price
	for key, amount := range map[string]*string{"input": c.Input, "output": c.Output, "total": c.Total} {
		if amount != nil {
			pairs = append(pairs, key+"="+*amount)
		}
	}
	prices := map[string]usage.Decimal{}
	for _, pair := range pairs {
		// A usage key may have an equals sign in it, and an amount may not.
		cut := strings.LastIndex(pair, "=")
		if cut < 1 {
			return nil, fmt.Errorf("--price %q: write KEY=DOLLARS, such as characters=15", pair)
		}
		key := unpriced.Unescape(strings.TrimSpace(pair[:cut]))
		amount := strings.TrimPrefix(strings.TrimSpace(pair[cut+1:]), "$")
		price, isNumber := usage.ParseDecimal(amount)
		if !isNumber || price.Negative() {
			return nil, fmt.Errorf("the price of %q: in place of %q, write the dollars for a million units, "+
				"such as 0.4, or 0 for a free model", key, amount)
		}
		_, repeated := prices[key]
		if repeated {
			return nil, fmt.Errorf("the price of %q is given twice", key)
		}
		prices[key] = price.Scaled(-priceScale)
	}
	return prices, nil
}

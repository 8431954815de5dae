package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/replay"
)

type rawCommand struct {
	ID      string `arg:"" help:"The id of a trace, observation, score or span, as the tables have it."`
	TraceID string `name:"trace-id" help:"The span's trace. It saves a search, and is needed if several traces have that span id."`
	Kind    string `help:"trace, observation, score or span, where several kinds have that id."`
	projectFlag
	outputFlags
	targetFlags
}

func (c *rawCommand) Run(ctx context.Context, target *node.Target) error {
	return target.WithStores(ctx, func(s replay.Service) error {
		project, err := c.find(s.Catalog)
		if err != nil {
			return err
		}
		found, err := s.Find(ctx, replay.Query{Project: project.ID, ID: c.ID, Kind: c.Kind, TraceID: c.TraceID})
		if err != nil {
			return err
		}
		if len(found.Events) == 0 {
			warnings := strings.Join(found.Warnings, " ")
			return errors.New(cell(fmt.Sprintf("the %s %s is known. %s", found.Kind, found.ID, warnings)))
		}
		for _, warning := range found.Warnings {
			warn(warning)
		}
		return c.print(found, func() { printEvents(found.Events) })
	})
}

func printEvents(events []replay.Event) {
	for _, e := range events {
		note := ""
		if e.Implied {
			note = "  (made by the API, for an observation without a trace)"
		}
		var indented bytes.Buffer
		_ = json.Indent(&indented, e.JSON, "", "  ")
		// JSON may hold the controls above ASCII unescaped, and a terminal may obey them.
		var text strings.Builder
		for _, r := range indented.String() {
			if r != '\n' && unicode.IsControl(r) {
				fmt.Fprintf(&text, `\u%04x`, r)
			} else {
				text.WriteRune(r)
			}
		}
		fmt.Printf("# %s  %s%s\n%s\n", e.Arrival.Format(time.RFC3339Nano), cell(e.Object), note, &text)
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/ops/console"
	"github.com/tracefold/tracefold/internal/ops/demo"
)

type demoCommand struct {
	URL       string `name:"url" env:"LANGFUSE_BASE_URL,LANGFUSE_HOST" help:"Address of the API, when acting on servers of your own."`
	PublicKey string `env:"LANGFUSE_PUBLIC_KEY" help:"Public key, likewise."`
	SecretKey string `env:"LANGFUSE_SECRET_KEY" help:"Secret key, likewise."`
	target
}

func (c *demoCommand) Run(ctx context.Context) error {
	client := demo.Client{URL: c.URL, PublicKey: c.PublicKey, SecretKey: c.SecretKey}
	viewer := "the console's page Traces"
	if dir := c.local(); dir != "" {
		state, connection, err := dir.Running()
		if err != nil {
			return err
		}
		client = demo.Client{URL: connection.URL, PublicKey: connection.PublicKey, SecretKey: connection.SecretKey}
		viewer = console.TracesLink(connection.AdminURL, connection.AdminToken, state.ProjectID)
	} else if c.URL == "" || c.PublicKey == "" || c.SecretKey == "" {
		return errors.New("set LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY")
	}
	db, err := c.openClickHouse()
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()

	sent, err := client.Send(ctx, time.Now())
	if err != nil {
		return err
	}
	fmt.Printf("Sent %d traces to %s. Waiting for their rows…\n\n", len(sent.TraceIDs), client.URL)
	spans, scores, err := awaitDemo(ctx, db, sent)
	if err != nil {
		return err
	}
	printTable("TRACE\tUSER\tSPAN\tTYPE\tMODEL\tTOKENS\tCOST (USD)\tMS", spans, func(s demoSpan) []any {
		return []any{s.Trace, s.User, s.Name, s.Type, s.Model, s.Tokens, s.Cost, s.Millis}
	})
	fmt.Println()
	printTable("SCORE\tVALUE\tTRACE ID", scores, func(s demoScore) []any { return []any{s.Name, s.Value, s.TraceID} })
	fmt.Printf("\nThese are rows of events_full and scores. Query them with %s sql, or open\n\n  %s\n", shellWord(os.Args[0]), viewer)
	return nil
}

type demoSpan struct {
	Trace  string `col:"trace_name"`
	User   string `col:"user_id"`
	Name   string `col:"name"`
	Type   string `col:"type"`
	Model  string `col:"provided_model_name"`
	Tokens string `col:"tokens"`
	Cost   string `col:"cost"`
	Millis string `col:"millis"`
}

type demoScore struct {
	Name    string  `col:"name"`
	Value   float64 `col:"value"`
	TraceID string  `col:"trace"`
}

func awaitDemo(ctx context.Context, db *clickhouse.Client, sent demo.Sent) (spans []demoSpan, scores []demoScore, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	quoted := make([]string, len(sent.TraceIDs))
	for i, id := range sent.TraceIDs {
		quoted[i] = clickhouse.Quote(id)
	}
	ours := "trace_id IN (" + strings.Join(quoted, ",") + ")"
	for len(spans) < sent.Spans || len(scores) < sent.Scores {
		time.Sleep(200 * time.Millisecond)
		spans, err = clickhouse.Select[demoSpan](ctx, db, `
			SELECT trace_name, user_id, name, type, provided_model_name,
				if(empty(usage_details), '', toString(usage_details['total'])) AS tokens,
				if(empty(cost_details), '', toString(total_cost)) AS cost,
				ifNull(toString(dateDiff('millisecond', start_time, end_time)), '') AS millis
			FROM events_core FINAL WHERE start_time > now() - INTERVAL 1 HOUR AND trace_name != '' AND `+ours+`
			ORDER BY trace_name, start_time, parent_span_id`)
		if err == nil {
			scores, err = clickhouse.Select[demoScore](ctx, db, "SELECT name, value, assumeNotNull(trace_id) AS trace FROM scores FINAL WHERE "+ours+" ORDER BY name")
		}
		if ctx.Err() != nil {
			return nil, nil, fmt.Errorf("%d of %d spans were stored within a minute: are all roles running?", len(spans), sent.Spans)
		} else if err != nil {
			return nil, nil, err
		}
	}
	return spans, scores, nil
}

package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/api/mask"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

type maskingFlags struct {
	Rules      string `name:"masking-rules" env:"TRACEFOLD_MASKING_RULES" placeholder:"FILE" help:"File of patterns and attribute names to redact."`
	URL        string `name:"masking-callback-url" env:"LANGFUSE_INGESTION_MASKING_CALLBACK_URL" placeholder:"URL" help:"Service that masks every request before it is stored."`
	TimeoutMS  int    `name:"masking-timeout-ms" env:"LANGFUSE_INGESTION_MASKING_CALLBACK_TIMEOUT_MS" default:"500" help:"Time for one try of the callback."`
	Retries    int    `name:"masking-retries" env:"LANGFUSE_INGESTION_MASKING_MAX_RETRIES" default:"1" help:"Further tries after a failure."`
	FailClosed bool   `name:"masking-fail-closed" env:"LANGFUSE_INGESTION_MASKING_CALLBACK_FAIL_CLOSED" default:"true" negatable:"" help:"Answer 503 if the callback fails, instead of storing the request without its masking."`
	KeepIDs    bool   `name:"masking-keep-callback-ids" env:"TRACEFOLD_MASKING_KEEP_CALLBACK_IDS" help:"Store user and session ids as the callback returns them, and not as pseudonyms."`
	Headers    string `name:"masking-headers" env:"LANGFUSE_INGESTION_MASKING_PROPAGATED_HEADERS" placeholder:"NAME,…" help:"Headers of the request that are passed on to the callback."`
}

func (f *maskingFlags) read() (callback *mask.Callback, rules *mask.Rules, err error) {
	if f.URL != "" {
		callback = &mask.Callback{
			URL: strings.TrimSpace(f.URL), Timeout: time.Duration(f.TimeoutMS) * time.Millisecond, Retries: f.Retries,
			FailOpen: !f.FailClosed, KeepIDs: f.KeepIDs, Headers: strings.Fields(strings.ReplaceAll(f.Headers, ",", " ")),
		}
		if err := callback.Validate(); err != nil {
			return nil, nil, err
		}
	}
	if f.Rules != "" {
		file, err := os.ReadFile(f.Rules)
		if err != nil {
			return nil, nil, fmt.Errorf("read the masking rules: %w", err)
		}
		if rules, err = mask.ParseRules(string(file)); err != nil {
			return nil, nil, fmt.Errorf("masking rules in %s: %w", f.Rules, err)
		}
	}
	return callback, rules, nil
}

// open returns nil unless masking is set up.
func (f *maskingFlags) open(ctx context.Context, c *catalog.Catalog, log *slog.Logger, metrics prometheus.Registerer) (*mask.Masker, error) {
	callback, rules, err := f.read()
	if err != nil || (callback == nil && rules == nil) {
		return nil, err
	}
	if callback != nil && callback.FailOpen {
		log.Warn("masking fails open: while the callback fails, requests are stored without its masking")
	}
	pseudonym, err := c.Pseudonyms(ctx)
	if err != nil {
		return nil, fmt.Errorf("make the key of the pseudonyms: %w", err)
	}
	return mask.New(callback, rules, pseudonym, log, metrics), nil
}

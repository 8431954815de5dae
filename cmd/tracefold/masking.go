package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/tracefold/tracefold/api/mask"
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

// callback returns nil if none is set.
func (f *maskingFlags) callback() (*mask.Callback, error) {
	if f.URL == "" {
		return nil, nil
	}
	callback := &mask.Callback{
		URL:      strings.TrimSpace(f.URL),
		Timeout:  time.Duration(f.TimeoutMS) * time.Millisecond,
		Retries:  f.Retries,
		FailOpen: !f.FailClosed,
		KeepIDs:  f.KeepIDs,
		Headers:  trimmed(strings.Split(f.Headers, ",")),
	}
	return callback, callback.Validate()
}

// rules returns nil if no file is named.
func (f *maskingFlags) rules() (*mask.Rules, error) {
	if f.Rules == "" {
		return nil, nil
	}
	file, err := os.ReadFile(f.Rules)
	if err != nil {
		return nil, fmt.Errorf("read the masking rules: %w", err)
	}
	rules, err := mask.ParseRules(string(file))
	if err != nil {
		return nil, fmt.Errorf("masking rules in %s: %w", f.Rules, err)
	}
	return rules, nil
}

package main

import (
	"context"
	"log/slog"

	"github.com/tracefold/tracefold/internal/media"
	"github.com/tracefold/tracefold/internal/raw"
)

type mediaFlags struct{}

// open returns the store. The signing key is set only by `up`, whose events lie in a folder.
func (*mediaFlags) open(_ context.Context, events raw.Store, signingKey string, _ *slog.Logger) (*media.Store, error) {
	return new(media.Store), nil
}

package main

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/internal/mask"
)

type maskingFlags struct{}

// open returns nil unless masking is set up.
func (*maskingFlags) open(*slog.Logger, prometheus.Registerer) (*mask.Masker, error) { return nil, nil }

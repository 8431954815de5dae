package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/tracefold/tracefold/internal/media"
	"github.com/tracefold/tracefold/internal/raw"
)

// minFieldBytes keeps a token itself from overflowing.
const minFieldBytes = 128

type mediaFlags struct {
	Bucket bucketFlags `embed:"" prefix:"media-s3-" envprefix:"LANGFUSE_S3_MEDIA_UPLOAD_"`

	FieldOverflow  bool `env:"LANGFUSE_OBSERVATION_FIELD_OVERFLOW_ENABLED" help:"Move large fields to the media store. Those above 32 MiB move in any case."`
	FieldSizeLimit int  `env:"LANGFUSE_OBSERVATION_FIELD_SIZE_LIMIT_BYTES" default:"2097152" help:"Bytes above which a field is large."`
}

// open returns the store. The signing key is set only by `up`, whose events lie in a folder.
func (f *mediaFlags) open(ctx context.Context, events raw.Store, _ string, _ *slog.Logger) (*media.Store, error) {
	config := media.Config{Objects: events.Objects, Prefix: events.Folder("media")}
	if f.FieldOverflow {
		if config.OverflowBytes = f.FieldSizeLimit; f.FieldSizeLimit < minFieldBytes {
			return nil, errors.New("--field-size-limit must be at least 128")
		}
	}
	if f.Bucket.Bucket != "" {
		bucket, err := f.Bucket.open(ctx)
		if err != nil {
			return nil, fmt.Errorf("the media bucket: %w", err)
		}
		config.Objects, config.Prefix = bucket, f.Bucket.Prefix
	}
	return media.New(config), nil
}

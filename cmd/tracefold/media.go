package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

const (
	// minFieldBytes keeps a token itself from overflowing.
	minFieldBytes = 128
	// maxURLSeconds is the longest that S3 lets a presigned URL last.
	maxURLSeconds = 7 * 24 * 3600
)

type mediaFlags struct {
	Bucket bucketFlags `embed:"" prefix:"media-s3-" envprefix:"LANGFUSE_S3_MEDIA_UPLOAD_"`

	MaxBytes   int64  `name:"media-max-bytes" env:"LANGFUSE_S3_MEDIA_MAX_CONTENT_LENGTH" default:"1000000000" help:"Largest medium."`
	URLSeconds int    `name:"media-url-seconds" env:"LANGFUSE_S3_MEDIA_DOWNLOAD_URL_EXPIRY_SECONDS" default:"3600" help:"How long a URL for reading a medium lasts."`
	PublicURL  string `name:"public-url" env:"TRACEFOLD_PUBLIC_URL" placeholder:"URL" help:"Address of the API in media URLs. By default the one that each client used."`
	Extract    bool   `name:"media-extraction" env:"LANGFUSE_OTEL_MEDIA_UPLOAD_ENABLED" help:"Move media that spans hold inline to the media store."`

	FieldOverflow  bool `env:"LANGFUSE_OBSERVATION_FIELD_OVERFLOW_ENABLED" help:"Move large fields to the media store. Those above 32 MiB move in any case."`
	FieldSizeLimit int  `env:"LANGFUSE_OBSERVATION_FIELD_SIZE_LIMIT_BYTES" default:"2097152" help:"Bytes above which a field is large."`
}

func (f *mediaFlags) check() error {
	public, err := url.Parse(f.PublicURL)
	switch {
	case f.PublicURL != "" && (err != nil || (public.Scheme != "http" && public.Scheme != "https") || public.Host == "" || public.RawQuery != ""):
		return errors.New("--public-url must be an http:// or https:// URL without a query")
	case f.MaxBytes <= 0:
		return errors.New("--media-max-bytes must be above zero")
	case f.URLSeconds <= 0 || f.URLSeconds > maxURLSeconds:
		return fmt.Errorf("--media-url-seconds must be from 1 to %d", maxURLSeconds)
	case f.FieldOverflow && f.FieldSizeLimit < minFieldBytes:
		return fmt.Errorf("--field-size-limit must be at least %d", minFieldBytes)
	case f.Bucket.Bucket == "" && (f.Bucket.SSE != "" || f.Bucket.SSEKMSKeyID != ""):
		return errors.New("--media-s3-sse needs --media-s3-bucket; without one, media lie with the raw events and are encrypted as those are")
	default:
		return nil
	}
}

// open returns the store. The signing key is set only by `up`, whose events lie in a folder.
func (f *mediaFlags) open(ctx context.Context, events raw.Store, signingKey string, list postgres.Media, log *slog.Logger) (_ *media.Store, err error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	config := media.Config{
		Objects: events.Objects, Prefix: events.Folder("media"), Extract: f.Extract, MaxBytes: f.MaxBytes,
		DownloadExpiry: time.Duration(f.URLSeconds) * time.Second, SigningKey: signingKey, PublicURL: f.PublicURL,
	}
	if f.FieldOverflow {
		config.OverflowBytes = f.FieldSizeLimit
	}
	if f.Bucket.Bucket != "" {
		config.Prefix = f.Bucket.Prefix
		if config.Objects, err = f.openBucket(ctx, log); err != nil {
			return nil, fmt.Errorf("the media bucket: %w", err)
		}
	}
	if list.Bucket = cmp.Or(f.Bucket.Bucket, list.Bucket); list.Pool != nil {
		config.Registry = list
	}
	return media.New(config), nil
}

// openBucket fails on a wrong setting, but not on a server that is away.
func (f *mediaFlags) openBucket(ctx context.Context, log *slog.Logger) (*objstore.S3, error) {
	bucket, err := f.Bucket.open(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if err = bucket.CheckPrefix(ctx, f.Bucket.Prefix); err != nil && isOutage(err) {
		log.Warn("cannot reach the media bucket, starting without it", "error", err)
		return bucket, nil
	}
	return bucket, err
}

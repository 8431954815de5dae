package api

import (
	"context"
	"time"

	"github.com/tracefold/tracefold/internal/rules/otlp"
)

const (
	// extractTimeout is how long media may hold up a request. A large one gets more, as it does to be stored.
	extractTimeout = 2 * time.Second
	// answerTimeout bounds extraction and storing together, below the 5 s after which Langfuse's SDKs give up.
	answerTimeout = 4500 * time.Millisecond
)

// extractMedia replaces the media in an export's spans by tokens. Whatever cannot be stored in time stays as it is.
func (s *Server) extractMedia(c *call, export *otlp.Export) {
	extraction := s.Media.Extraction(c.project.ID, export.Traces)
	if extraction == nil {
		return
	}
	size := 0
	for _, trace := range export.Traces {
		size += len(trace.Payload)
	}
	// The decoded media and the new payloads together take about as much as the old ones.
	if c.hold(size) != nil {
		s.Log.Warn("media stays in its spans, because the project has used its share of the bytes in flight", "project", c.project.ID)
		return
	}
	began, extra := time.Now(), time.Duration(size>>20)*timePerMiB
	ctx, cancel := context.WithDeadline(c.Request.Context(), began.Add(extractTimeout+extra))
	defer cancel()
	err := s.decoding(c, func() error {
		for i := range export.Traces {
			if trace := &export.Traces[i]; s.Sampling.Keep(c.project.ID, trace.ID) {
				extraction.Scan(ctx, trace)
			}
		}
		return ctx.Err()
	})
	if err == nil {
		err = extraction.Save(ctx)
	}
	if err != nil {
		s.Log.Warn("some media stays in its spans", "project", c.project.ID, "error", err)
		rest, cancel := context.WithDeadline(c.Request.Context(), began.Add(answerTimeout+2*extra))
		context.AfterFunc(rest, cancel)
		c.Request = c.Request.WithContext(rest)
	}
	// This fails only if the request has ended, which the next step finds out.
	_ = s.decoding(c, func() error {
		extraction.Apply()
		return nil
	})
}

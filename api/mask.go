package api

import (
	"context"
	"errors"
	"time"

	"github.com/tracefold/tracefold/api/mask"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// maskedTimeout is for the callback and storing together, which must end before the 5 s after which Langfuse's SDKs give up.
const maskedTimeout = 4500 * time.Millisecond

var errDropped = &batch.Invalid{Issues: []batch.Issue{{Code: "custom", Path: []string{}, Message: "the event was dropped by masking"}}}

// limitMasking puts a deadline on a call with a body of size bytes, until the result is called.
func (s *Server) limitMasking(c *call, size int) (lift func()) {
	if s.Mask == nil || !s.Mask.HasCallback() {
		return func() {}
	}
	request := c.Request
	ctx, cancel := context.WithTimeout(request.Context(), maskedTimeout+2*time.Duration(size>>20)*timePerMiB)
	c.Request = request.WithContext(ctx)
	return func() {
		cancel()
		c.Request = request
	}
}

func (s *Server) maskRequest(c *call) *mask.Request {
	return &mask.Request{
		OrgID: c.project.Organization.ID, ProjectID: c.project.ID, Header: c.Request.Header, MaxBytes: expansion * s.Limits.RequestBytes,
		Sender:  c.Attribution,
		Compute: func(work func() error) error { return s.decoding(c, work) },
		Hold:    func(bytes int) error { return c.hold(bytes) },
	}
}

func (s *Server) maskSpans(c *call, export *otlp.Export) (*otlp.Export, error) {
	if s.Mask == nil {
		return export, nil
	}
	masked, err := s.Mask.Spans(c.Request.Context(), s.maskRequest(c), export)
	if err != nil {
		return nil, s.maskingError(err)
	}
	s.events.WithLabelValues(protocols[export.Signal], "refused").Add(float64(masked.Rejected - export.Rejected))
	return masked, nil
}

// maskEvents returns the events as they may be stored, and reports each that masking dropped or left invalid.
func (s *Server) maskEvents(c *call, events []batch.Accepted, refused func(event batch.Accepted, why error)) ([]batch.Accepted, error) {
	if s.Mask == nil || len(events) == 0 {
		return events, nil
	}
	masked, err := s.Mask.Events(c.Request.Context(), s.maskRequest(c), events)
	if err != nil {
		return nil, s.maskingError(err)
	}
	kept := make([]batch.Accepted, 0, len(events))
	err = s.decoding(c, func() (unavailable error) {
		rules := s.rules(c, &unavailable)
		for i, event := range masked {
			if !event.Present() {
				refused(events[i], errDropped)
			} else if accepted, err := batch.Accept(event, rules); err != nil {
				refused(events[i], afterMasking(err))
			} else {
				kept = append(kept, accepted)
			}
		}
		return unavailable
	})
	return kept, err
}

// afterMasking tells the client that the fault was not in what it sent.
func afterMasking(err error) error {
	if invalid, ok := errors.AsType[*batch.Invalid](err); ok {
		for i := range invalid.Issues {
			invalid.Issues[i].Message = "after masking, " + invalid.Issues[i].Message
		}
	}
	return err
}

func (s *Server) maskingError(err error) error {
	if errors.Is(err, otlp.ErrTooLarge) {
		return s.expandsTooFar(err)
	}
	return err
}

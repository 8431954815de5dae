package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/writemode"
)

// maxBatchEvents bounds the reply, which is larger than a request of the smallest invalid events.
const maxBatchEvents = 250_000

var errTooManyEvents = refuse(http.StatusRequestEntityTooLarge, "The request has more than the limit of %d events.", maxBatchEvents)

// outcome is an element of a 207's successes or errors.
type outcome struct {
	ID      string `json:"id"`
	Status  int    `json:"status"`
	Message string `json:"message,omitempty"`
	Error   string `json:"error,omitempty"`
}

func (s *Server) postBatch(c *call) error {
	body, err := s.readBody(c)
	if err != nil {
		return err
	}
	defer s.limitMasking(c, len(body))()
	var accepted []batch.Accepted
	var failures []outcome
	if err := s.decoding(c, func() error {
		request, err := s.parseJSON(body)
		if err != nil {
			return err
		}
		events := request.Get("batch")
		if events.Kind() != jsonv.Array {
			return refuse(http.StatusBadRequest, "Invalid request data: the body must be an object whose batch is an array")
		}
		if len(events.Items()) > maxBatchEvents {
			return errTooManyEvents
		}
		accepted, failures, err = s.acceptAll(c, events.Items())
		return err
	}); err != nil {
		return err
	}
	if accepted, err = s.maskEvents(c, accepted, func(event batch.Accepted, why error) {
		failures = append(failures, failure(event.EnvelopeID, why))
	}); err != nil {
		return err
	}
	accepted = s.dropProtected(c, accepted, func(event batch.Accepted) { failures = append(failures, failure(event.EnvelopeID, errProtected)) })
	if err := s.store(c, accepted); err != nil {
		return err
	}
	s.events.WithLabelValues("batch", "refused").Add(float64(len(failures)))

	slices.SortStableFunc(accepted, batch.Compare)
	successes := make([]outcome, len(accepted))
	for i, event := range accepted {
		successes[i] = outcome{ID: event.EnvelopeID, Status: http.StatusCreated}
	}
	slices.SortStableFunc(failures, func(a, b outcome) int { return failureOrder[a.Message] - failureOrder[b.Message] })
	c.JSON(http.StatusMultiStatus, gin.H{"successes": successes, "errors": failures})
	return nil
}

// store submits accepted events of the batch API.
func (s *Server) store(c *call, events []batch.Accepted) error {
	sub := s.newSubmission(c)
	if err := s.decoding(c, func() error {
		s.addEvents(sub, events, s.Writes.Batch().Staging)
		return nil
	}); err != nil {
		return err
	}
	return s.submit(c, sub, "batch")
}

// acceptAll sorts events into those that can be stored and those that cannot. An SDK's log is neither.
func (s *Server) acceptAll(c *call, events []jsonv.Value) (accepted []batch.Accepted, failures []outcome, err error) {
	rules := s.rules(c, &err)
	accepted, failures = make([]batch.Accepted, 0, len(events)), []outcome{}
	for _, event := range events {
		if !s.Writes.Batch().Legacy && !batch.AllowedInEventsOnly(event) {
			failures = append(failures, outcome{batch.EnvelopeID(event), http.StatusBadRequest, notAccepted,
				"Events of the type " + batch.Type(event) + " are not stored while " + writemode.ModeVariable +
					" is events_only. Upgrade the SDK to one that sends OTLP, or set the mode to dual."})
			continue
		}
		if one, refused := batch.Accept(event, rules); refused != nil {
			failures = append(failures, failure(batch.EnvelopeID(event), refused))
		} else if one.Kind != batch.Log {
			accepted = append(accepted, one)
		}
	}
	return accepted, failures, err
}

const (
	invalidData = "Invalid request data"
	notAllowed  = "Authentication error"
	notAccepted = "Event type not accepted"
)

var failureOrder = map[string]int{invalidData: 0, notAllowed: 1, notAccepted: 2}

func failure(id string, err error) outcome {
	if invalid, ok := errors.AsType[*batch.Invalid](err); ok {
		issues, _ := json.Marshal(invalid.Issues)
		return outcome{id, http.StatusBadRequest, invalidData, string(issues)}
	}
	return outcome{id, http.StatusUnauthorized, notAllowed, "Access Scope Denied: " + err.Error()}
}

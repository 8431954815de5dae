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

// outcome is an element of the successes or the errors in a reply of the batch API.
type outcome struct {
	ID      string `json:"id"`
	Status  int    `json:"status"`
	Message string `json:"message,omitempty"`
	Error   string `json:"error,omitempty"`
}

const (
	notAllowed  = "Authentication error"
	notAccepted = "Event type not accepted"
)

// failureRanks sorts the errors of a reply as Langfuse does.
var failureRanks = map[string]int{invalidData: 0, notAllowed: 1, notAccepted: 2}

func (in *ingestion) postBatch(c *call) error {
	request := &batchRequest{eventsOnly: !in.writes.Batch().Legacy, failures: []outcome{}, call: c}
	events, err := in.ingestEvents(c, request)
	if err != nil {
		return err
	}
	slices.SortStableFunc(events, batch.Compare)
	successes := make([]outcome, len(events))
	for i, event := range events {
		successes[i] = outcome{ID: event.EnvelopeID, Status: http.StatusCreated}
	}
	slices.SortStableFunc(request.failures, func(a, b outcome) int {
		return failureRanks[a.Message] - failureRanks[b.Message]
	})
	c.JSON(http.StatusMultiStatus, gin.H{"successes": successes, "errors": request.failures})
	return nil
}

// batchRequest is the eventRequest of the batch API.
type batchRequest struct {
	// eventsOnly says that the write mode stores no traces and observations of the batch API.
	eventsOnly bool
	failures   []outcome
	call       *call
}

// split leaves out an SDK's own log events, which are neither stored nor reported.
func (r *batchRequest) split(body jsonv.Value, rules batch.Rules) ([]batch.Accepted, error) {
	events := body.Get("batch")
	if events.Kind() != jsonv.Array {
		return nil, refuse(http.StatusBadRequest, invalidData+": the body must be an object whose batch is an array")
	}
	count := events.Len()
	if count > maxBatchEvents {
		return nil, errTooManyEvents
	}
	if err := r.call.holdList(count, eventMemory); err != nil {
		return nil, err
	}
	r.failures = r.failures[:0]
	valid := make([]batch.Accepted, 0, count)
	for event := range events.EachItem {
		accepted, failed := r.accept(event, rules)
		if failed != nil {
			if err := r.call.hold(rejectionMemory(failed.Error)); err != nil {
				return nil, err
			}
			r.failures = append(r.failures, *failed)
		} else if accepted.Kind != batch.Log {
			valid = append(valid, accepted)
		}
	}
	return valid, nil
}

// accept returns an event, or else why it has failed.
func (r *batchRequest) accept(event jsonv.Value, rules batch.Rules) (batch.Accepted, *outcome) {
	if r.eventsOnly && !batch.AllowedInEventsOnly(event) {
		return batch.Accepted{}, new(notInEventsOnly(event))
	}
	accepted, err := batch.Accept(event, rules)
	if err != nil {
		return batch.Accepted{}, new(failure(batch.EnvelopeID(event), err))
	}
	return accepted, nil
}

func (r *batchRequest) reject(event batch.Accepted, reason error) {
	r.failures = append(r.failures, failure(event.EnvelopeID, reason))
}

func (r *batchRequest) rejections() int { return len(r.failures) }

func failure(id string, err error) outcome {
	if invalid, ok := errors.AsType[*batch.Invalid](err); ok {
		issues, _ := json.Marshal(invalid.Issues)
		return outcome{id, http.StatusBadRequest, invalidData, string(issues)}
	}
	return outcome{id, http.StatusUnauthorized, notAllowed, "Access Scope Denied: " + err.Error()}
}

func notInEventsOnly(event jsonv.Value) outcome {
	reason := "Events of the type " + batch.Type(event) + " are not stored while " + writemode.ModeVariable +
		" is events_only. Upgrade the SDK to one that sends OTLP, or set the mode to dual."
	return outcome{batch.EnvelopeID(event), http.StatusBadRequest, notAccepted, reason}
}

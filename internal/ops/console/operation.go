package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tracefold/tracefold/internal/ops/admin"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/ops/tenants"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
)

const (
	// readTimeout is below the time that the page waits.
	readTimeout = 15 * time.Second
	// actionTimeout is below the time that the server gives an answer.
	actionTimeout = 100 * time.Second
	maxBodyBytes  = 1 << 20
)

// operation returns what to answer as JSON.
type operation func(ctx context.Context, r *http.Request) (any, error)

func (run operation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, limit := r.Context(), readTimeout
	if r.Method == http.MethodPost {
		// An action must not be left half done, and out of the log, because a tab was closed.
		ctx, limit = context.WithoutCancel(ctx), actionTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	answer, err := run(ctx, r)
	refusal, refused := errors.AsType[*connect.Refusal](err)
	switch {
	case err == nil:
		admin.Reply(w, http.StatusOK, answer)
	case refused:
		admin.Fail(w, refusal.Status, err.Error())
	case errors.Is(err, deadletter.ErrNotFound):
		admin.Fail(w, http.StatusNotFound, err.Error())
	case errors.Is(err, tenants.ErrInvalid), errors.Is(err, replay.ErrInvalid), errors.Is(err, connect.ErrCount):
		admin.Fail(w, http.StatusBadRequest, err.Error())
	default:
		admin.Fail(w, http.StatusServiceUnavailable,
			"A server behind Tracefold has failed or does not answer: "+err.Error())
	}
}

func refuse(status int, format string, args ...any) error {
	return &connect.Refusal{Status: status, Message: fmt.Sprintf(format, args...)}
}

// withBody refuses a field that it does not know, which could otherwise widen an action unseen.
func withBody[T any](run func(ctx context.Context, r *http.Request, body T) (any, error)) operation {
	return func(ctx context.Context, r *http.Request) (any, error) {
		var body T
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&body); err != nil {
			return nil, refuse(http.StatusBadRequest, "The request cannot be read: %v.", err)
		}
		return run(ctx, r, body)
	}
}

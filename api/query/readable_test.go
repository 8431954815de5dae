package query

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestOnlyAReadableProjectIsAnswered(t *testing.T) {
	service := New(Config{
		Metrics: prometheus.NewRegistry(),
		Limits:  DefaultLimits,
		CheckReadable: func(_ context.Context, projectID string) error {
			if projectID == "restored" {
				return errors.New("its deleted rows are back")
			}
			return nil
		},
	})
	route := func(context.Context, *request) (any, error) { return "rows", nil }

	answer, err := service.Answer(t.Context(), route, Question{ProjectID: "restored"})
	refused, _ := errors.AsType[*Refusal](err)
	if answer != nil || refused == nil || refused.Status != http.StatusServiceUnavailable {
		t.Errorf("the restored project got %s and %v", answer, err)
	}
	answer, err = service.Answer(t.Context(), route, Question{ProjectID: "other"})
	if string(answer) != `"rows"` || err != nil {
		t.Errorf("the other project got %s and %v", answer, err)
	}
}

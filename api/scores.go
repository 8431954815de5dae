package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

// postScores takes one score, or an array of them as the current SDKs send.
func (in *ingestion) postScores(c *call) error {
	request := &scoreRequest{call: c}
	scores, err := in.ingestEvents(c, request)
	if err != nil {
		return err
	}
	reasons := request.reasons
	switch {
	case request.isArray && len(reasons) == 0:
		c.JSON(http.StatusAccepted, gin.H{"message": "Accepted"})
	case request.isArray:
		messages := make([]gin.H, len(reasons))
		for i, reason := range reasons {
			messages[i] = gin.H{"message": reason.Error()}
		}
		c.JSON(http.StatusMultiStatus, gin.H{"accepted": len(scores), "rejected": len(reasons), "errors": messages})
	case len(reasons) == 0:
		c.JSON(http.StatusOK, gin.H{"id": scores[0].EntityID})
	case errors.Is(reasons[0], batch.ErrScope) || errors.Is(reasons[0], errProtected):
		return refuse(http.StatusForbidden, "%v", reasons[0])
	default:
		return badRequest(reasons[0])
	}
	return nil
}

// scoreRequest is the eventRequest of the route for scores.
type scoreRequest struct {
	isArray bool
	// reasons has an error for each rejected score.
	reasons []error
	call    *call
}

func (r *scoreRequest) split(body jsonv.Value, rules batch.Rules) ([]batch.Accepted, error) {
	r.isArray = body.Kind() == jsonv.Array
	bodies := body
	if !r.isArray {
		bodies = jsonv.NewArray(body)
	}
	count := bodies.Len()
	if count > maxBatchEvents {
		return nil, errTooManyEvents
	}
	if err := r.call.holdList(count, scoreMemory); err != nil {
		return nil, err
	}
	r.reasons = nil
	scores := make([]batch.Accepted, 0, count)
	for body := range bodies.EachItem {
		score, err := acceptScore(body, rules)
		if err == nil {
			scores = append(scores, score)
			continue
		}
		reason := fmt.Errorf("score %d: %w", len(scores)+len(r.reasons)+1, err)
		if err := r.call.hold(rejectionMemory(reason.Error())); err != nil {
			return nil, err
		}
		r.reasons = append(r.reasons, reason)
	}
	return scores, nil
}

func acceptScore(body jsonv.Value, rules batch.Rules) (batch.Accepted, error) {
	event, err := batch.ScoreEvent(body, uuid.NewString(), uuid.NewString(), rules.Now)
	if err != nil {
		return batch.Accepted{}, err
	}
	return batch.Accept(event, rules)
}

func (r *scoreRequest) reject(score batch.Accepted, reason error) {
	if !errors.Is(reason, errProtected) {
		reason = fmt.Errorf("score %q: %w", score.EntityID, reason)
	}
	r.reasons = append(r.reasons, reason)
}

func (r *scoreRequest) rejections() int { return len(r.reasons) }

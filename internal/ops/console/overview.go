package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/status"
)

type overview struct {
	*status.Overview
	// DeadLetters counts the open ones by stage.
	DeadLetters    map[string]int `json:"deadLetters"`
	PartitionCount int32          `json:"layout"`
	// Unused says that no event has ever been accepted.
	Unused bool `json:"unused"`
}

func (c *Console) overview(ctx context.Context, _ *http.Request) (_ any, err error) {
	o := overview{PartitionCount: c.catalog.PartitionCount()}
	o.Overview, err = c.tracker.Overview(ctx)
	if err != nil {
		return nil, err
	}
	o.DeadLetters, err = c.counter.Count(ctx)
	if err != nil {
		return nil, fmt.Errorf("count the dead letters in Kafka: %w", err)
	}
	o.Unused, err = c.unused(ctx)
	return o, err
}

func (c *Console) unused(ctx context.Context) (bool, error) {
	names := c.tracker.Kafka.Names
	for _, topic := range []string{names.Pointers(), names.Overflow(), names.Held()} {
		ends, err := kafka.Offsets(c.admin.ListEndOffsets(ctx, topic))
		if err != nil {
			return false, fmt.Errorf("ask Kafka: %w", err)
		}
		for _, end := range ends {
			if end > 0 {
				return false, nil
			}
		}
	}
	return true, nil
}

// history leaves out the points up to the time in the parameter "after", which the page has already.
func (c *Console) history(ctx context.Context, r *http.Request) (any, error) {
	var after time.Time
	if text := r.URL.Query().Get("after"); text != "" {
		if err := after.UnmarshalText([]byte(text)); err != nil {
			return nil, refuse(http.StatusBadRequest, "after: %v.", err)
		}
	}
	points, err := c.tracker.History(ctx)
	return slices.DeleteFunc(points, func(p status.Point) bool { return !p.At.After(after) }), err
}

func (c *Console) grow(ctx context.Context, _ *http.Request, body struct{ Count int32 }) (any, error) {
	return c.topics.Grow(ctx, body.Count)
}

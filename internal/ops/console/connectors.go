package console

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/ops/connect"
)

func (c *Console) connector(ctx context.Context, r *http.Request) (any, error) {
	info, err := c.connectors.Info(ctx, r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	offsets, err := c.connectors.Offsets(ctx, info.Name)
	return map[string]any{"config": info.Config, "offsets": offsets}, err
}

func changeState(change func(ctx context.Context, name string) error) operation {
	return func(ctx context.Context, r *http.Request) (any, error) {
		return struct{}{}, change(ctx, r.PathValue("name"))
	}
}

func (c *Console) restart(ctx context.Context, r *http.Request) (any, error) {
	return c.connectors.Restart(ctx, r.PathValue("name"), false)
}

func (c *Console) configure(ctx context.Context, r *http.Request, changes map[string]*string) (any, error) {
	return c.connectors.Configure(ctx, r.PathValue("name"), changes)
}

// target is the form of an offset reset, as it was typed.
type target struct{ To, Value, Topic string }

func (t target) resolve(now time.Time) (to connect.Target, err error) {
	to.Topic = t.Topic
	switch t.To {
	case "earliest":
		to.Earliest = true
	case "datetime":
		to.Datetime = new(time.Time)
		*to.Datetime, err = isotime.Moment(t.Value, now)
		if err != nil {
			return to, refuse(http.StatusBadRequest, "%v.", err)
		}
	case "offset", "shift":
		n, err := strconv.ParseInt(t.Value, 10, 64)
		if err != nil {
			return to, refuse(http.StatusBadRequest, "%q is not a whole number.", t.Value)
		}
		if t.To == "offset" {
			to.Offset = &n
		} else {
			to.Shift = &n
		}
	}
	return to, nil
}

func (c *Console) planReset(ctx context.Context, r *http.Request, body target) (any, error) {
	to, err := body.resolve(time.Now())
	if err != nil {
		return nil, err
	}
	return c.connectors.Plan(ctx, r.PathValue("name"), to)
}

// approval is a plan that the operator has seen. Its offsets are used, and not its target, because a shift or
// "2h ago" means other offsets by now.
type approval struct {
	Moves []connect.Move
	Skip  bool
}

func (c *Console) reset(ctx context.Context, r *http.Request, body approval) (any, error) {
	to := connect.Target{Exact: map[connect.Partition]int64{}}
	for _, move := range body.Moves {
		to.Exact[move.Partition] = move.To
	}
	return c.connectors.Reset(ctx, r.PathValue("name"), to, body.Skip)
}

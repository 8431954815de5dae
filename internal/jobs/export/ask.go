package export

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// claimTimeout is how long Ask waits for some process to start on an export that is not running.
const claimTimeout = time.Minute

// Ask has an export run ahead of its schedule, and waits until all that is stored now has been exported or an attempt has failed.
func Ask(ctx context.Context, current *catalog.Catalog, db *clickhouse.Client, e catalog.Export) (catalog.Export, error) {
	before, err := latestRun(ctx, db, e.ID)
	if err != nil {
		return e, err
	}
	e.Asked = time.Now().UTC()
	if err := current.Exports.Put(ctx, e.ID, e); err != nil {
		return e, err
	}
	for {
		// On a short schedule the next run may have begun already.
		runs, err := Runs(ctx, db, e.ID, 2)
		switch run := append(runs, Run{})[0]; {
		case err != nil:
			return e, err
		case slices.ContainsFunc(runs, func(r Run) bool { return !r.Finished.IsZero() && !r.Behind && !r.Asked.Before(e.Asked) }):
			return e, nil
		case run.Error != "" && !run.Failed.Equal(before.Failed):
			return e, errors.New(run.Error)
		case run.Number == before.Number && run.revision == before.revision && time.Since(e.Asked) > claimTimeout:
			return e, errors.New("the run has not started within a minute, and stays asked for: is the role propagation running, or busy with other exports?")
		}
		time.Sleep(tick)
	}
}

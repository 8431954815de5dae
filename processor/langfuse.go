package processor

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Langfuse says what a processor shares with one that it runs beside. It is zero if there is none.
type Langfuse struct {
	// Tables says that Langfuse has written rows, and may edit them.
	Tables bool
	// Postgres is nil unless that is the catalog. LegacyMode says that its write mode is legacy.
	Postgres   *pgxpool.Pool
	LegacyMode bool
}

// earlierStart is how long before the start that its create gives a row of the same observation is looked for.
// The tables find an id only by scanning, and every new observation is looked for.
const earlierStart = 48 * 3_600_000 * row.Millisecond

// adoptRows gives the entities that we have never written the rows that Langfuse has for them, as the base of their merge.
func (r *run) adoptRows(ctx context.Context, jobs []*job) error {
	type search struct {
		table string
		dated bool
	}
	searches, unknown := map[search][]entity.Place{}, map[entity.Key]*job{}
	for _, j := range jobs {
		// Logs and rechecks alone make no row, and give no time to search by.
		makesRow := slices.ContainsFunc(j.pointers, func(p avro.Pointer) bool {
			return !p.HasLogs() && !entity.IsRecheck(&p)
		})
		if adopter, merged := j.state.(entity.Adopter); !merged || !adopter.IsNew() || !makesRow {
			continue
		}
		place := entity.Place{ProjectID: j.key.ProjectID, ID: j.key.ID}
		for _, in := range j.inputs {
			if start, created := in.CreatedAt(); created {
				place.Time = max(start-earlierStart, 1)
			}
		}
		of := search{j.key.Table(), place.Time > 0}
		searches[of], unknown[j.key.Key] = append(searches[of], place), j
	}
	for of, places := range searches {
		var found map[entity.Key]entity.Found
		if err := r.Monitor.Retry(ctx, "look for Langfuse's rows", func() (err error) {
			found, err = state.Search(ctx, r.ClickHouse, of.table, places)
			return err
		}); err != nil {
			return err
		}
		for key, at := range found {
			if j := unknown[key]; j != nil {
				j.state.(entity.Adopter).Adopt(at)
			}
		}
	}
	return nil
}

// share tells the entities what people have done in Langfuse, as of now.
func (r *run) share(ctx context.Context, jobs []*job) error {
	if r.Langfuse.Postgres != nil {
		if err := r.Monitor.Retry(ctx, "read Langfuse's edits", func() error {
			return errors.Join(r.flags.Sync(ctx), r.dropDeletedRuns(ctx, jobs))
		}); err != nil {
			return err
		}
	}
	for _, j := range jobs {
		if shared, ok := j.state.(entity.Shared); ok {
			shared.Share(r.flags.Of(j.key.ProjectID, j.key.ID))
		}
	}
	return nil
}

// dropDeletedRuns drops the items of dataset runs that have gone. The API creates a run before it accepts an item.
func (r *run) dropDeletedRuns(ctx context.Context, jobs []*job) error {
	type item struct {
		failure *error
		run     postgres.RunKey
	}
	var items []item
	var runs []postgres.RunKey
	for _, j := range jobs {
		for i, in := range j.inputs {
			if in.RunID() != "" && j.failures[i] == nil && !in.Pointer.Rebuild {
				run := postgres.RunKey{ProjectID: j.key.ProjectID, ID: in.RunID()}
				items, runs = append(items, item{&j.failures[i], run}), append(runs, run)
			}
		}
	}
	missing, err := postgres.MissingRuns(ctx, r.Langfuse.Postgres, runs)
	for _, it := range items {
		if missing[it.run] {
			*it.failure = raw.ErrDeleted
			r.gone.Inc()
		}
	}
	return err
}

// countGone reports the rows of a job that were not written again. After a loss, the operator must act.
func (r *run) countGone(j *job) {
	shared, ok := j.state.(entity.Shared)
	if !ok || shared.Gone() == 0 {
		return
	}
	r.gone.Add(float64(shared.Gone()))
	r.goneWarnings.Do(func() {
		r.Monitor.Log.Warn("stored rows have gone, and count as deleted; if they were lost, replay with --rebuild",
			"project", j.key.ProjectID)
	})
}

// enrich writes the sessions of the jobs' outputs, and returns the ids of their prompts. It waits while Postgres is away.
func (r *run) enrich(ctx context.Context, jobs []*job) (promptIDs map[entity.Prompt]string, err error) {
	if r.enricher.Pool == nil {
		return nil, nil
	}
	prompts, sessions := map[entity.Prompt]bool{}, map[entity.Session]bool{}
	for _, j := range jobs {
		for _, out := range j.outputs {
			prompt, session := out.Names()
			if prompt.Name != "" {
				prompts[prompt] = true
			}
			if session.ID != "" {
				sessions[session] = true
			}
		}
	}
	err = r.Monitor.Retry(ctx, "use Langfuse's Postgres", func() (err error) {
		promptIDs, err = r.enricher.PromptIDs(ctx, prompts)
		return errors.Join(err, r.enricher.AddSessions(ctx, sessions))
	})
	return promptIDs, err
}

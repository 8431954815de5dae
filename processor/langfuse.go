package processor

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/entity"
	"github.com/tracefold/tracefold/internal/lookup"
	"github.com/tracefold/tracefold/internal/row"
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
		// Logs alone make no row, and give no time to search by.
		onlyLogs := !slices.ContainsFunc(j.pointers, func(p avro.Pointer) bool { return !p.HasLogs() })
		if adopter, merged := j.state.(entity.Adopter); !merged || !adopter.IsNew() || onlyLogs {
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
			found, err = lookup.Search(ctx, r.ClickHouse, of.table, places)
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

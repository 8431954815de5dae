package processor

import (
	"context"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// searchWindow is how long before the start in its create event the row of an observation is looked for.
// Without a bound, every new observation would cost a scan of the whole table.
const searchWindow = 48 * 3_600_000 * row.Millisecond

// search is one query for the rows of some entities of one kind.
type search struct {
	kind string
	// since is 0 for the entities whose events give no time to search by. They are searched apart from the others.
	since row.Time
	keys  []entity.Key
	jobs  []*job
}

// findUnknownRows looks for the rows that no summary knows.
func (h *handler) findUnknownRows(ctx context.Context, b *batchWork, jobs []*job) error {
	for _, s := range h.planSearches(jobs) {
		var found map[entity.Key][]entity.Found
		err := h.readTable(ctx, b, "look for rows without a summary", s.jobs, func() (err error) {
			found, err = h.Tables.Search(ctx, s.keys, s.since)
			return err
		})
		if err != nil {
			return err
		}
		for _, j := range s.jobs {
			j.batch.Found = found[j.key.Key]
		}
	}
	return nil
}

// mayHaveUnknownRows reports whether Langfuse may have written a row for the job's entity, or a backup may have caught
// one of ours without its summary.
func (h *handler) mayHaveUnknownRows(j *job) bool {
	if j.key.Kind == avro.KindSpans {
		return false
	}
	return slices.ContainsFunc(j.deliveries, func(d delivery) bool {
		// Log records and rechecks alone make no row.
		makesRow := !d.pointer.HasLogs() && !entity.IsRecheck(d.pointer)
		return makesRow && (d.pointer.Rebuild || (h.Langfuse.Tables && j.before.Adoptable))
	})
}

func (h *handler) planSearches(jobs []*job) (searches []*search) {
	for _, j := range jobs {
		if !h.mayHaveUnknownRows(j) {
			continue
		}
		var since row.Time
		for _, d := range j.deliveries {
			if start, created := d.input.CreatedAt(); created {
				since = max(start-searchWindow, 1)
			}
		}
		fits := func(s *search) bool { return s.kind == j.key.Kind && (s.since == 0) == (since == 0) }
		index := slices.IndexFunc(searches, fits)
		if index < 0 {
			index = len(searches)
			searches = append(searches, &search{kind: j.key.Kind, since: since})
		}
		s := searches[index]
		s.since = min(s.since, since)
		s.keys = append(s.keys, j.key.Key)
		s.jobs = append(s.jobs, j)
	}
	return searches
}

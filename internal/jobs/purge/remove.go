package purge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

const (
	// hitsPerStatement keeps the text of a delete within the 256 KiB that a server takes by default.
	hitsPerStatement = 3000
	// maxPasses ends a removal or an erasure that keeps finding rows, so that it is shown as failing.
	maxPasses = 10
	// firstDeletePatience is how long a delete may take before its requests are set aside, and given more time.
	firstDeletePatience = 30 * time.Second

	codeTooManyParts = 252
)

// removeAll removes all that readers can see of the requests' targets: rows, summaries, media and dead letters.
// It returns once a search finds no row.
func (r *round) removeAll(ctx context.Context) error {
	if err := r.removeProjects(ctx); err != nil {
		return err
	}
	if err := r.matchMarkers(ctx); err != nil {
		return err
	}
	if err := r.saveAndMark(ctx); err != nil {
		return err
	}
	// The rows of expired traces say whether their media go. A failure here must not keep the rows.
	mediaErr := r.unlinkExpiredMedia(ctx)
	if err := r.removeRows(ctx); err != nil {
		return err
	}
	if err := errors.Join(mediaErr, r.unlinkMediaOfTraces(ctx), r.discardLetters(ctx)); err != nil {
		return err
	}
	return r.Commit(ctx)
}

func (r *round) removeProjects(ctx context.Context) error {
	for _, j := range r.jobs {
		if t := j.target(j.key(avro.KindProject, "")); t != nil && t.Through == deletion.Forever {
			if err := r.RemoveProject(ctx, j.ProjectID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *round) removeRows(ctx context.Context) error {
	for range maxPasses {
		if err := r.matchAll(ctx); err != nil {
			return err
		}
		// The tables go side by side, so that one which is slow or refuses deletes keeps no rows in the others.
		var mu sync.Mutex
		var removed []hit
		err := inParallel(tables, func(t table) error {
			hits, err := r.removeFrom(ctx, t)
			mu.Lock()
			defer mu.Unlock()
			removed = append(removed, hits...)
			return err
		})
		for _, h := range removed {
			h.countRemoved()
		}
		if err != nil || len(removed) == 0 {
			return err
		}
	}
	return errors.New("deleted rows keep coming back: does another program write them?")
}

// removeFrom returns what it has deleted. It looks first, because even a delete of nothing costs a mutation.
func (r *round) removeFrom(ctx context.Context, t table) ([]hit, error) {
	var hits []hit
	for _, l := range t.links {
		if l.indirect() {
			continue
		}
		more, err := r.search(ctx, t, l, "")
		if err != nil {
			return nil, err
		}
		hits = append(hits, more...)
	}
	var removed []hit
	for some := range slices.Chunk(hits, hitsPerStatement) {
		if err := r.deleteWhere(ctx, t, t.amongHits(some)); err != nil {
			return removed, err
		}
		removed = append(removed, some...)
	}
	cut, err := r.removeCuts(ctx, t)
	return append(removed, cut...), err
}

// countRemoved also drops each request's barrier: a stage that has passed it may have copied these rows.
func (h *hit) countRemoved() {
	for _, j := range h.jobs {
		j.target(j.key(h.link.kind, h.ID)).Found = true
		j.barrier = nil
		// A member of a deleted trace is found twice, and counted with its trace.
		if j.target(j.key(avro.KindTrace, h.TraceID)) == nil {
			j.Rows += int64(h.Rows)
		}
	}
}

// amongHits spells that a row is of one of the hits.
func (t table) amongHits(hits []hit) string {
	byLink := map[link][]hit{}
	for _, h := range hits {
		byLink[h.link] = append(byLink[h.link], h)
	}
	var terms []string
	for l, own := range byLink {
		terms = append(terms, t.amongHitsOf(l, own))
	}
	return "(" + strings.Join(terms, ") OR (") + ")"
}

// amongHitsOf does so for one link. All but the fingerprints only narrows what the server reads.
func (t table) amongHitsOf(l link, hits []hit) string {
	projects := map[string]bool{}
	keys := map[string]bool{}
	fingerprints := map[string]bool{}
	first, last := int64(math.MaxInt64), int64(math.MinInt64)
	for _, h := range hits {
		projects[clickhouse.Quote(h.ProjectID)] = true
		keys[strconv.FormatUint(h.Key, 10)] = true
		fingerprints[clickhouse.Quote(h.Fingerprint)] = true
		first = min(first, h.First)
		last = max(last, h.Last)
	}
	list := func(set map[string]bool) string { return strings.Join(slices.Sorted(maps.Keys(set)), ",") }
	place := "key IN (" + list(keys) + ")"
	if t.name != row.Summaries {
		place = fmt.Sprintf("project_id IN (%s) AND %s BETWEEN %s AND %s",
			list(projects), t.time, clickhouse.Time(first), clickhouse.Time(last))
	}
	if l.filter != "" {
		place += " AND " + l.filter
	}
	return place + " AND " + t.fingerprint(l) + " IN (" + list(fingerprints) + ")"
}

// removeCuts removes what a retention has expired, and all of a project that is deleted.
func (r *round) removeCuts(ctx context.Context, t table) ([]hit, error) {
	hits, err := r.searchCuts(ctx, t, "")
	if err != nil {
		return nil, err
	}
	projects := map[string]bool{}
	for _, h := range hits {
		projects[h.ProjectID] = true
	}
	for projectIDs := range slices.Chunk(slices.Sorted(maps.Keys(projects)), projectsPerStatement) {
		if err := r.deleteWhere(ctx, t, t.beforeCuts(projectIDs, r.cuts())); err != nil {
			return nil, err
		}
	}
	return hits, nil
}

func (r *round) deleteWhere(ctx context.Context, t table, condition string) error {
	statement := "DELETE FROM " + t.name + " WHERE " + condition
	if t.patched {
		err := r.runDelete(ctx, t, statement+" SETTINGS lightweight_delete_mode = 'lightweight_update_force'")
		// A patch is a new part, which a table that blocks its writer refuses too. A mutation adds none.
		if clickhouse.Code(err) != codeTooManyParts {
			return err
		}
	}
	if err := r.checkRoomForMutation(ctx, t.name); err != nil {
		return err
	}
	return r.runDelete(ctx, t, statement)
}

func (r *round) runDelete(ctx context.Context, t table, statement string) error {
	// New requests wait behind a first attempt. The server goes on with a mutation that nobody waits for.
	if !r.retrying {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, firstDeletePatience)
		defer cancel()
	}
	err := r.ClickHouse.Current(ctx, []string{t.name}, func(q clickhouse.Querier) error {
		return q.Exec(ctx, statement)
	})
	if err != nil {
		return fmt.Errorf("delete from %s: %w", t.name, err)
	}
	return nil
}

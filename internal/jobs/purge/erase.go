package purge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// eraseStep removes the bytes of all that the requests name.
func (r *round) eraseStep(ctx context.Context) error {
	// Raw events may lead to more rows, and rows to more events, so the two take turns until nothing new is matched.
	// If the bucket fails, the tables are erased all the same.
	var objectsErr error
	for {
		objectsErr = r.eraseObjects(ctx)
		before := r.targetCount()
		if err := r.removeAll(ctx); err != nil {
			return errors.Join(objectsErr, err)
		}
		if r.targetCount() == before {
			break
		}
	}
	errs := []error{objectsErr, r.deleteSnapshots(ctx)}
	for _, t := range tables {
		errs = append(errs, r.rewriteParts(ctx, t.name))
	}
	errs = append(errs, r.rewriteOthersMembers(ctx))
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := r.Commit(ctx); err != nil {
		return err
	}
	left, err := r.noteLeftovers(ctx)
	if err != nil {
		return err
	}
	checked := 0
	for _, t := range r.tasks {
		t.erasedEarly = true
		if t.Checked > 0 && t.failure == nil {
			t.leftovers = left
			checked++
		}
	}
	if checked > 0 {
		r.Monitor.Log.Info("erased deleted data from the objects and the active parts", "requests", checked)
	}
	return nil
}

func (r *round) targetCount() int {
	count := 0
	for _, t := range r.tasks {
		count += len(t.Targets)
	}
	return count
}

// rewriteParts rewrites the partitions that hold deleted rows, until a search that includes hidden rows finds none.
func (r *round) rewriteParts(ctx context.Context, table string) error {
	targets := r.ownersOf(allKinds...)
	for range maxPasses {
		hits, err := r.search(ctx, table, targets, true)
		if err != nil {
			return err
		}
		expired, err := r.Tables.SearchExpired(ctx, table, r.cuts(), true)
		if err != nil {
			return err
		}
		partitions := map[string]bool{}
		for _, hit := range append(hits, expired...) {
			partitions[hit.Partition] = true
		}
		if len(partitions) == 0 {
			return nil
		}
		if err := r.Tables.Rewrite(ctx, table, slices.Sorted(maps.Keys(partitions))); err != nil {
			return fmt.Errorf("rewrite %s: %w", table, err)
		}
	}
	return fmt.Errorf("%s still holds deleted rows after its parts were rewritten", table)
}

// rewriteOthersMembers erases the summaries that the projects' other open requests have removed. Only an observation's
// or a score's row leads from a trace to its summary. If another request has removed that row first, the trace's
// request has never matched the summary.
func (r *round) rewriteOthersMembers(ctx context.Context) error {
	projects := r.tasksByProject()
	inRound := map[string]bool{}
	for _, t := range r.tasks {
		inRound[t.ID] = true
	}
	partitions := map[string]bool{}
	// A request that cannot be read is reported elsewhere, and must hold up no other.
	_, err := r.Journal().EachPage(ctx, deletion.Open, func(page []*deletion.Request) error {
		var members []entity.Key
		for _, other := range page {
			if projects[other.ProjectID] == nil || inRound[other.ID] {
				continue
			}
			for _, target := range other.Targets {
				if slices.Contains(memberKinds, target.Kind) {
					members = append(members, entity.Key{ProjectID: other.ProjectID, Kind: target.Kind, ID: target.ID})
				}
			}
		}
		hits, err := r.Tables.Search(ctx, row.Summaries, members, true)
		for _, hit := range hits {
			partitions[hit.Partition] = true
		}
		return err
	})
	if err != nil || len(partitions) == 0 {
		return err
	}
	return r.Tables.Rewrite(ctx, row.Summaries, slices.Sorted(maps.Keys(partitions)))
}

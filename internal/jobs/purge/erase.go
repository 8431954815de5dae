package purge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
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

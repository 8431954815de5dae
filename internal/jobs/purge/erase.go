package purge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// eraseStep removes the bytes of all that the requests name.
func (r *round) eraseStep(ctx context.Context) error {
	// Events that were never stored may show more rows to delete, and rows more events. If the objects fail, the
	// tables are erased all the same.
	var objectsErr error
	for settled := false; !settled; {
		objectsErr = r.eraseObjects(ctx)
		before := r.targetCount()
		if err := r.removeAll(ctx); err != nil {
			return errors.Join(objectsErr, err)
		}
		settled = r.targetCount() == before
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

func (r *round) eraseObjects(ctx context.Context) error {
	if err := r.rewriting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.rewriting.Release(1)
	if err := r.removeProjects(ctx); err != nil {
		return err
	}
	if err := r.deleteHours(ctx); err != nil {
		return err
	}
	if err := r.blankEvents(ctx); err != nil {
		return err
	}
	return r.eachOwnKey(ctx, raw.Rows, func(key string) error { return r.blankChange(ctx, key) })
}

// eachHour calls f with the keys that a project has in an area, an hour at a time, up to the hour that through ends.
// So it never lists other projects' objects.
func (p *Purger) eachHour(
	ctx context.Context, area, projectID string, through time.Time, f func(keys []string) error,
) error {
	first, found, err := p.firstHour(ctx, area)
	if err != nil || !found {
		return err
	}
	for hour := first; !hour.Add(time.Hour - time.Microsecond).After(through); hour = hour.Add(time.Hour) {
		var keys []string
		folder := p.Raw.Folder(area) + hour.Format(raw.HourLayout) + "/" + projectID + "/"
		for key, err := range p.Raw.Objects.List(ctx, folder) {
			if err != nil {
				return err
			}
			keys = append(keys, key)
		}
		if err := f(keys); err != nil {
			return err
		}
	}
	return nil
}

func (p *Purger) firstHour(ctx context.Context, area string) (hour time.Time, found bool, err error) {
	folder := p.Raw.Folder(area)
	for key, err := range p.Raw.Objects.List(ctx, folder) {
		if err != nil {
			return hour, false, err
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(key, folder), "/")
		if hour, err := time.Parse(raw.HourLayout, name); err == nil {
			return hour, true, nil
		}
	}
	return hour, false, nil
}

// eachOwnKey calls f with the keys of the round's projects in an area that is small enough to be listed whole.
func (r *round) eachOwnKey(ctx context.Context, area string, f func(key string) error) error {
	projects := r.tasksByProject()
	for key, err := range r.Raw.Objects.List(ctx, r.Raw.Folder(area)) {
		if err == nil && projects[folderOf(key)] != nil {
			err = f(key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// folderOf returns the last folder of a key: the project of a raw object, and the trace of a snapshot.
func folderOf(key string) string { return path.Base(path.Dir(key)) }

// latest is past the hour of any object, also of one from a machine whose clock is ahead.
func latest() time.Time { return time.Now().Add(2 * time.Hour) }

// deleteHours deletes whole the raw objects of deleted projects, and those that arrived on a day that has expired.
func (r *round) deleteHours(ctx context.Context) error {
	deleteAll := func(keys []string) error { return r.Raw.Objects.Delete(ctx, keys...) }
	return r.eachProject(func(projectID string) error {
		expired := r.Expired(projectID)
		if expired < 0 {
			return nil
		}
		through := min(expired, row.TimeOf(latest())).Std()
		return errors.Join(
			r.eachHour(ctx, raw.Events, projectID, through, deleteAll),
			r.eachHour(ctx, raw.Snapshots, projectID, through, deleteAll),
		)
	})
}

// deleteSnapshots deletes what was written for the evaluators of deleted traces.
func (r *round) deleteSnapshots(ctx context.Context) error {
	deleted := map[entity.Key]bool{}
	for trace := range r.ownersOf(avro.KindTrace) {
		deleted[entity.Key{ProjectID: trace.ProjectID, ID: raw.IDSegment(trace.ID)}] = true
	}
	return r.eachProject(func(projectID string) error {
		stays := func(key string) bool { return !deleted[entity.Key{ProjectID: projectID, ID: folderOf(key)}] }
		return r.eachHour(ctx, raw.Snapshots, projectID, latest(), func(keys []string) error {
			return r.Raw.Objects.Delete(ctx, slices.DeleteFunc(keys, stays)...)
		})
	})
}

// blankChange takes the deleted rows out of a change that was too large for Kafka. Its writer may still ask for it.
func (r *round) blankChange(ctx context.Context, key string) error {
	data, err := r.Raw.Objects.Get(ctx, key, 0, -1)
	if errors.Is(err, objstore.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	var change avro.Change
	if err := avro.Changes.Decode(data, &change); errors.Is(err, avro.ErrUnknownSchema) {
		return err
	}
	writes := make([]deletion.Write, len(change.Writes))
	for i := range writes {
		writes[i].Write = &change.Writes[i]
	}
	deleted, err := r.DeletedWrites(ctx, writes)
	if err != nil || !slices.Contains(deleted, true) {
		return err
	}
	kept := avro.Change{Owner: change.Owner, PartitionCount: change.PartitionCount, Origins: change.Origins}
	for i, write := range change.Writes {
		if !deleted[i] {
			kept.Writes = append(kept.Writes, write)
		}
	}
	return r.Raw.Objects.Put(ctx, key, avro.Changes.Append(nil, &kept))
}

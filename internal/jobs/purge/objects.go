package purge

import (
	"context"
	"errors"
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

// eraseObjects erases the targets from the bucket: raw events, copies of dead letters, and large changes.
func (r *round) eraseObjects(ctx context.Context) error {
	if err := r.rewriting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.rewriting.Release(1)
	if err := r.removeProjects(ctx); err != nil {
		return err
	}
	// What has expired may change at any moment. Both steps must go by one value, or each would leave some objects to
	// the other.
	expired := map[string]row.Time{}
	for _, t := range r.tasks {
		expired[t.ProjectID] = r.Expired(t.ProjectID)
	}
	if err := r.deleteHours(ctx, expired); err != nil {
		return err
	}
	if err := r.blankEvents(ctx, expired); err != nil {
		return err
	}
	return r.eachOwnKey(ctx, raw.Rows, func(key string) error { return r.blankChange(ctx, key) })
}

// eachHour calls f with the keys that a project has in an area, an hour at a time, for each hour that has ended
// by through. It never lists other projects' objects.
func (p *Purger) eachHour(
	ctx context.Context, area, projectID string, through time.Time, f func(keys []string) error,
) error {
	first, found, err := p.firstHour(ctx, area)
	if err != nil || !found {
		return err
	}
	lastHour := through.Add(time.Microsecond - time.Hour)
	for hour := first; !hour.After(lastHour); hour = hour.Add(time.Hour) {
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
		if err == nil && projects[raw.ProjectOf(key)] != nil {
			err = f(key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// afterAllObjects is later than the hour of any object, also of one from a machine whose clock is ahead.
func afterAllObjects() time.Time { return time.Now().Add(2 * time.Hour) }

// deleteHours deletes the raw objects and snapshots of deleted projects, and those of the days that have expired.
// It leaves their ranges in shared objects to blankEvents.
func (r *round) deleteHours(ctx context.Context, expired map[string]row.Time) error {
	deleteAll := func(keys []string) error { return r.Raw.Objects.Delete(ctx, keys...) }
	return r.eachProject(func(projectID string) error {
		if expired[projectID] < 0 {
			return nil
		}
		through := min(expired[projectID], row.TimeOf(afterAllObjects())).Std()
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
		stays := func(key string) bool {
			traceFolder := path.Base(path.Dir(key))
			return !deleted[entity.Key{ProjectID: projectID, ID: traceFolder}]
		}
		return r.eachHour(ctx, raw.Snapshots, projectID, afterAllObjects(), func(keys []string) error {
			return r.Raw.Objects.Delete(ctx, slices.DeleteFunc(keys, stays)...)
		})
	})
}

// blankChange takes the deleted rows out of a change that was too large for Kafka. The object stays, because a writer
// may still need the other rows.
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

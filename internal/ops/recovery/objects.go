package recovery

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

const (
	// indexesAtOnce bounds the indexes that are being read or held in memory.
	indexesAtOnce = 16
	saveInterval  = 2 * time.Second
	// maxRemembered bounds the memory for telling which objects of format 1 have pointers. Past it, some objects are
	// reported as lacking pointers although they have them.
	maxRemembered = 2 << 20
)

// hourOf returns the hour of a raw object's folder.
func (r *run) hourOf(key string) (time.Time, error) {
	name, _, _ := strings.Cut(strings.TrimPrefix(key, r.Raw.Folder(raw.Events)), "/")
	return time.Parse(raw.HourLayout, name)
}

// wants reports whether an object may hold events that the plan covers, by its key alone.
func (r *run) wants(key string) bool {
	if at, known := raw.KeyTime(key); known {
		return r.plan.touches(at, at)
	}
	hour, err := r.hourOf(key)
	return err == nil && r.plan.touches(hour, hour.Add(time.Hour))
}

// eachObject calls f with the key of each object that is wanted. It lists only the hours that may have one.
// The order is that of time, so that an entity's first event is sent first, whichever folder has it.
func (r *run) eachObject(ctx context.Context, f func(key string) error) error {
	if len(r.plan.Windows) == 0 {
		return nil
	}
	folder := r.Raw.Folder(raw.Events)
	_, last := r.plan.bounds()
	last = last.Add(margin)
	if latest := time.Now().Add(2 * time.Hour); last.After(latest) {
		last = latest
	}
	first := last.Add(time.Hour)
	for key, err := range r.Raw.Objects.List(ctx, folder) {
		if err != nil {
			return err
		}
		if hour, err := r.hourOf(key); err == nil {
			first = hour
			break
		}
	}
	for hour := first; !hour.After(last); hour = hour.Add(time.Hour) {
		if !r.plan.touches(hour, hour.Add(time.Hour)) {
			continue
		}
		var keys []string
		for key, err := range r.Raw.Objects.List(ctx, folder+hour.Format(raw.HourLayout)+"/") {
			if err != nil {
				return err
			}
			if r.wants(key) {
				keys = append(keys, key)
			}
		}
		slices.SortFunc(keys, raw.CompareKeys)
		for _, key := range keys {
			if err := f(key); err != nil {
				return err
			}
		}
	}
	return nil
}

// count finds out how much there is to do.
func (r *run) count(ctx context.Context) error {
	return r.eachObject(ctx, func(key string) error {
		r.total++
		if !raw.Indexed(key) {
			r.unindexed++
		}
		return nil
	})
}

// sendIndexed sends the pointers in the indexes of the objects that come after the saved progress.
func (r *run) sendIndexed(ctx context.Context) error {
	var keys []string
	err := r.eachObject(ctx, func(key string) error {
		r.scanned = min(r.scanned+1, r.total)
		if raw.CompareKeys(key, r.plan.After) <= 0 || !raw.Indexed(key) {
			return nil
		}
		keys = append(keys, key)
		if len(keys) < indexesAtOnce {
			return nil
		}
		err := r.sendObjects(ctx, keys)
		keys = nil
		return err
	})
	if err != nil {
		return err
	}
	return r.sendObjects(ctx, keys)
}

// sendLatecomers sends the objects that have come while the recovered events were on their way. After a restore their
// events may have met a row that was taken for Langfuse's, and that has been reclaimed since. See merge.Trace.Reclaim.
func (r *run) sendLatecomers(ctx context.Context) error {
	if r.plan.RestoredAt.IsZero() {
		return nil
	}
	if err := r.sendIndexed(ctx); err != nil {
		return err
	}
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.sender.Finish(ctx)
}

func (r *run) sendObjects(ctx context.Context, keys []string) error {
	indexes := make([][]*avro.Pointer, len(keys))
	failures := make([]error, len(keys))
	var reads errgroup.Group
	for i, key := range keys {
		reads.Go(func() error {
			indexes[i], failures[i] = r.Raw.Index(ctx, key)
			if errors.Is(failures[i], raw.ErrGone) {
				return nil
			}
			return failures[i]
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	for i, key := range keys {
		// An object that has gone since it was listed has been erased or swept, which is no loss.
		if failures[i] != nil && !errors.Is(failures[i], objstore.ErrNotFound) {
			r.Log.Warn("cannot recover an object", "error", failures[i])
			r.plan.Unreadable++
		}
		if err := r.sendObject(ctx, key, indexes[i]); err != nil {
			return err
		}
		r.plan.After = key
		if time.Since(r.savedAt) < saveInterval {
			continue
		}
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) sendObject(ctx context.Context, key string, pointers []*avro.Pointer) error {
	madeAt, _ := raw.KeyTime(key)
	sent := false
	for _, p := range pointers {
		at := p.Arrival.Std()
		// The copy of a replayed dead letter entered the pipeline long after its events arrived.
		if madeAt.Sub(at) > margin {
			at = madeAt
		}
		if !r.plan.mark(p, at) {
			continue
		}
		sent = true
		if err := r.sender.Add(ctx, *p); err != nil {
			return err
		}
	}
	if sent {
		r.plan.Objects++
	}
	return nil
}

// sendUnindexed sends the pointers that Kafka still has for objects of format 1, and counts the objects without any.
func (r *run) sendUnindexed(ctx context.Context) error {
	if r.unindexed == 0 {
		return nil
	}
	// Such an object's key gives only its hour, so the pointers of whole hours are looked at.
	from, to := r.plan.bounds()
	pointedTo := map[uint64]bool{}
	err := r.EachPointer(ctx, from.Add(-time.Hour-margin), to.Add(time.Hour+margin), func(p avro.Pointer) error {
		// A forced pointer is a copy of another.
		if p.Force || raw.Indexed(p.Object) {
			return nil
		}
		if r.wants(p.Object) && len(pointedTo) < maxRemembered {
			pointedTo[xxhash.Sum64String(p.Object)] = true
		}
		if !r.plan.mark(&p, p.Arrival.Std()) {
			return nil
		}
		return r.sender.Add(ctx, p)
	})
	r.plan.Unindexed = max(r.unindexed-int64(len(pointedTo)), 0)
	return err
}

package purge

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// concurrentCalls bounds the calls to the stores that one step has under way.
const concurrentCalls = 16

// task is a request that a step is working on.
type task struct {
	*deletion.Request
	progress
	// indexes gives the position of each target in Targets.
	indexes map[entity.Key]int
	// unsaved says that the request has targets which its copy in the journal lacks.
	unsaved bool
	// failure is why the request has not finished the step.
	failure error
}

func newTask(request *deletion.Request, known progress) *task {
	t := &task{Request: request, progress: known, indexes: make(map[entity.Key]int, len(request.Targets))}
	for i, target := range request.Targets {
		earlier := t.target(target.Kind, target.ID)
		if earlier == nil || earlier.Through < target.Through {
			t.indexes[t.key(target.Kind, target.ID)] = i
		}
	}
	return t
}

func (t *task) key(kind, id string) entity.Key {
	return entity.Key{ProjectID: t.ProjectID, Kind: kind, ID: id}
}

// target returns nil if the request lacks the target. The pointer is valid until the next target is added.
func (t *task) target(kind, id string) *deletion.Target {
	if i, found := t.indexes[t.key(kind, id)]; found {
		return &t.Targets[i]
	}
	return nil
}

// addMarked adds a target that has a marker already, or extends one. It reports whether the request has changed.
func (t *task) addMarked(kind, id string, through row.Time) bool {
	existing := t.target(kind, id)
	switch {
	case id == "":
		return false
	case existing == nil:
		t.indexes[t.key(kind, id)] = len(t.Targets)
		t.Targets = append(t.Targets, deletion.NewTarget(kind, id, through))
	case existing.Through < through:
		existing.Through = through
	default:
		return false
	}
	return true
}

// add adds a target that may have no marker yet, or extends one. A stage may be storing the target at this
// moment, so the request needs another last check.
func (t *task) add(kind, id string, through row.Time) {
	if t.addMarked(kind, id, through) {
		t.Repeat = false
		t.unsaved = true
		t.marked = false
		t.barrier = nil
		t.Checked = 0
	}
}

// round is the requests that take a step together. One statement serves them all, whatever their projects.
type round struct {
	*Purger
	// tasks are sorted by arrival.
	tasks []*task
	// retrying says that the requests have failed before, so no other request waits for the round.
	retrying bool
	// save writes a request to the journal.
	save func(context.Context, *deletion.Request) error
}

// owners gives the tasks that have each target, the oldest first.
type owners map[entity.Key][]*task

func (r *round) ownersOf(kinds ...string) owners {
	found := owners{}
	for _, t := range r.tasks {
		for key := range t.indexes {
			if slices.Contains(kinds, key.Kind) {
				found[key] = append(found[key], t)
			}
		}
	}
	return found
}

func (o owners) keys() []entity.Key { return slices.Collect(maps.Keys(o)) }

// fail keeps all the tasks from finishing their step, without stopping the round.
func (o owners) fail(cause error) {
	for _, tasks := range o {
		for _, t := range tasks {
			t.failure = cause
		}
	}
}

// covering returns the tasks that delete what was created under a key at a given moment.
func (o owners) covering(key entity.Key, created row.Time) []*task {
	var tasks []*task
	for _, t := range o[key] {
		if created <= t.target(key.Kind, key.ID).Through {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

func (r *round) tasksByProject() map[string][]*task {
	byProject := map[string][]*task{}
	for _, t := range r.tasks {
		byProject[t.ProjectID] = append(byProject[t.ProjectID], t)
	}
	return byProject
}

// eachProject calls f for the projects of the round, several at once.
func (r *round) eachProject(f func(projectID string) error) error {
	return inParallel(slices.Sorted(maps.Keys(r.tasksByProject())), f)
}

// cuts returns the last expired moment of each project that a request deletes or applies a retention to.
// If a retention has been lengthened since its request, the longer one counts, unless the removal had begun.
func (r *round) cuts() map[string]row.Time {
	cuts := map[string]row.Time{}
	for _, t := range r.tasks {
		target := t.target(avro.KindProject, "")
		if target == nil {
			continue
		}
		expired := r.Expired(t.ProjectID)
		if t.Removed == 0 && target.Through == r.RemovedThrough(t.ProjectID) && t.Origin == deletion.OriginRetention {
			expired = target.Through
		}
		through := min(target.Through, expired)
		if through > 0 {
			cuts[t.ProjectID] = max(cuts[t.ProjectID], through)
		}
	}
	return cuts
}

// saveAndMark makes new targets durable, and then writes all markers that may be missing. No row of a target may be
// deleted before that: the rows are the only way to find the target again, and a stage would store it anew.
func (r *round) saveAndMark(ctx context.Context) error {
	var unsaved, unmarked []*deletion.Request
	for _, t := range r.tasks {
		if t.unsaved {
			unsaved = append(unsaved, t.Request)
		}
		if !t.marked {
			unmarked = append(unmarked, t.Request)
		}
	}
	if len(unmarked) == 0 {
		return nil
	}
	if err := inParallel(unsaved, func(request *deletion.Request) error { return r.save(ctx, request) }); err != nil {
		return err
	}
	if err := r.Commit(ctx, unmarked...); err != nil {
		return err
	}
	for _, t := range r.tasks {
		t.unsaved = false
		t.marked = true
	}
	return nil
}

func (r *round) hasUnsaved() bool {
	return slices.ContainsFunc(r.tasks, func(t *task) bool { return t.unsaved })
}

// inParallel calls f for every item, also after one has failed, and returns the first error.
func inParallel[T any](items []T, f func(T) error) error {
	_, err := mapInParallel(items, func(item T) (struct{}, error) { return struct{}{}, f(item) })
	return err
}

// mapInParallel is inParallel that also returns the result of each item, whether or not it has failed.
func mapInParallel[T, R any](items []T, f func(T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	var group errgroup.Group
	group.SetLimit(concurrentCalls)
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = f(item)
			return err
		})
	}
	return results, group.Wait()
}

package purge

import (
	"context"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// job is a request while a step has it.
type job struct {
	*deletion.Request
	progress
	// places gives the index of each target.
	places map[entity.Key]int
	// unsaved says that it has targets which the journal lacks.
	unsaved bool
}

func newJob(r *deletion.Request, p progress) *job {
	j := &job{Request: r, progress: p, places: make(map[entity.Key]int, len(r.Targets))}
	for i, t := range r.Targets {
		key := j.key(t.Kind, t.ID)
		if earlier := j.target(key); earlier == nil || earlier.Through < t.Through {
			j.places[key] = i
		}
	}
	return j
}

func (j *job) key(kind, id string) entity.Key {
	return entity.Key{ProjectID: j.ProjectID, Kind: kind, ID: id}
}

// target returns nil for a key that the request lacks. The pointer is good until the next add.
func (j *job) target(key entity.Key) *deletion.Target {
	if place, found := j.places[key]; found {
		return &j.Targets[place]
	}
	return nil
}

// include gives the request a target, or extends one that it has. It reports whether that was a change.
func (j *job) include(kind, id string, through row.Time) bool {
	key := j.key(kind, id)
	switch existing := j.target(key); {
	case id == "":
		return false
	case existing == nil:
		j.places[key] = len(j.Targets)
		j.Targets = append(j.Targets, deletion.NewTarget(kind, id, through))
	case existing.Through < through:
		existing.Through = through
	default:
		return false
	}
	return true
}

// add is include for a target that may have no marker yet.
func (j *job) add(kind, id string, through row.Time) {
	if j.include(kind, id, through) {
		j.Repeat = false
		j.unsaved = true
		j.marked = false
		j.barrier = nil
	}
}

// round is the requests that take a step together. One statement serves them all, whatever their projects.
type round struct {
	*Purger
	// jobs are in the order of their arrival.
	jobs []*job
	// retrying says that no other request waits for the round.
	retrying bool
	// store writes a request to the journal.
	store func(context.Context, *deletion.Request) error
}

// owners gives the jobs that have each target of a kind, the oldest first.
type owners map[entity.Key][]*job

func (r *round) ownersOf(kinds ...string) owners {
	found := owners{}
	for _, j := range r.jobs {
		for key := range j.places {
			if slices.Contains(kinds, key.Kind) {
				found[key] = append(found[key], j)
			}
		}
	}
	return found
}

// covering returns the jobs that delete what was created under a key at a moment.
func (o owners) covering(key entity.Key, created row.Time) []*job {
	var jobs []*job
	for _, j := range o[key] {
		if created <= j.target(key).Through {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// projects gives the jobs of each project.
func (r *round) projects() map[string][]*job {
	byProject := map[string][]*job{}
	for _, j := range r.jobs {
		byProject[j.ProjectID] = append(byProject[j.ProjectID], j)
	}
	return byProject
}

// cuts returns the moment up to which each project's rows go, where a request deletes the project or applies its
// retention. A retention that has been lengthened meanwhile takes only what it now would.
func (r *round) cuts() map[string]row.Time {
	cuts := map[string]row.Time{}
	for _, j := range r.jobs {
		target := j.target(j.key(avro.KindProject, ""))
		if target == nil {
			continue
		}
		if through := min(target.Through, r.Expired(j.ProjectID)); through > 0 {
			cuts[j.ProjectID] = max(cuts[j.ProjectID], through)
		}
	}
	return cuts
}

// saveAndMark makes new targets durable, and then writes all markers that may be missing. Nothing of a target may be
// deleted before that: its rows are the only way to find it, and a stage would store it again.
func (r *round) saveAndMark(ctx context.Context) error {
	var unmarked []*deletion.Request
	for _, j := range r.jobs {
		if !j.marked {
			unmarked = append(unmarked, j.Request)
		}
	}
	if len(unmarked) == 0 {
		return nil
	}
	err := inParallel(r.jobs, func(j *job) error {
		if !j.unsaved {
			return nil
		}
		return r.store(ctx, j.Request)
	})
	if err != nil {
		return err
	}
	if err := r.Commit(ctx, unmarked...); err != nil {
		return err
	}
	for _, j := range r.jobs {
		j.unsaved = false
		j.marked = true
	}
	return nil
}

func (r *round) hasUnsaved() bool {
	return slices.ContainsFunc(r.jobs, func(j *job) bool { return j.unsaved })
}

// eachProject calls f for the projects of the round, several at once.
func (r *round) eachProject(f func(projectID string) error) error {
	return inParallel(slices.Collect(maps.Keys(r.projects())), f)
}

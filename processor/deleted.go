package processor

import (
	"context"

	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// dropDeleted takes from each job the events and the state that have been deleted.
func (r *run) dropDeleted(ctx context.Context, jobs []*job) error {
	var checked []*job
	var subjects []deletion.Subject
	for _, j := range jobs {
		if !r.Deletions.Concerns(j.key.ProjectID) {
			continue
		}
		subject := deletion.Subject{Key: j.key.Key, State: j.state.Standing()}
		for i := range j.pointers {
			j.inputs[i].Pointer = &j.pointers[i]
			subject.Deliveries = append(subject.Deliveries, j.inputs[i].Delivery())
		}
		checked = append(checked, j)
		subjects = append(subjects, subject)
	}
	var results []deletion.Result
	err := r.Monitor.Retry(ctx, "look up deletions", func() (err error) {
		results, err = r.Deletions.CheckAndRequeue(ctx, subjects)
		return err
	})
	if err != nil {
		return err
	}
	for n, j := range checked {
		if results[n].Through > 0 {
			j.state.Forget(results[n].Through)
		}
		for i, delivery := range subjects[n].Deliveries {
			if results[n].Drops(delivery) {
				j.failures[i] = raw.ErrDeleted
			}
		}
	}
	return nil
}

package processor

import (
	"context"

	"github.com/tracefold/tracefold/internal/deletion"
	"github.com/tracefold/tracefold/internal/raw"
)

// dropDeleted takes from each job the events and the state that have been deleted.
func (r *run) dropDeleted(ctx context.Context, jobs []*job) error {
	var judged []*job
	var subjects []deletion.Subject
	for _, j := range jobs {
		if !r.Deletions.Concerns(j.key.ProjectID) {
			continue
		}
		subject := deletion.Subject{Key: j.key.Key, Standing: j.state.Standing()}
		for i := range j.pointers {
			j.inputs[i].Pointer = &j.pointers[i]
			subject.Sendings = append(subject.Sendings, j.inputs[i].Sending())
		}
		judged, subjects = append(judged, j), append(subjects, subject)
	}
	var verdicts []deletion.Verdict
	if err := r.Monitor.Retry(ctx, "look up deletions", func() (err error) {
		verdicts, err = r.Deletions.Judge(ctx, subjects)
		return err
	}); err != nil {
		return err
	}
	for n, j := range judged {
		if verdicts[n].Through > 0 {
			j.state.Forget(verdicts[n].Through)
		}
		for i := range j.pointers {
			if verdicts[n].Drops(j.pointers[i].Arrival) {
				j.failures[i] = raw.ErrDeleted
			}
		}
	}
	return nil
}

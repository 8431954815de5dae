package replay

import (
	"context"

	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
)

// DeadLetter is an open dead letter with its events.
type DeadLetter struct {
	deadletter.Entry
	Kept []Event `json:"kept"`
	// Warnings say which events cannot be read.
	Warnings []string `json:"warnings,omitempty"`
}

// ShowDeadLetter returns one open dead letter, or deadletter.ErrNotFound.
func ShowDeadLetter(ctx context.Context, queue deadletter.Queue, id int64) (DeadLetter, error) {
	entries, err := queue.List(ctx, deadletter.Filter{IDs: []int64{id}})
	if err != nil {
		return DeadLetter{}, err
	}
	letter := DeadLetter{Entry: entries[0]}
	letter.Kept, letter.Warnings, err = Read(ctx, queue.Raw, letter.Sources, "")
	return letter, err
}

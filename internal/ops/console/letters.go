package console

import (
	"context"
	"net/http"
	"slices"

	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
)

type letter struct {
	deadletter.Entry
	ProjectName string `json:"projectName"`
}

// listLetters gives the newest first.
func (c *Console) listLetters(ctx context.Context, r *http.Request) (any, error) {
	stage := r.URL.Query().Get("stage")
	entries, err := c.letters.List(ctx, deadletter.Filter{Stage: stage})
	letters := []letter{}
	for _, entry := range slices.Backward(entries[max(len(entries)-listed, 0):]) {
		project, _ := c.catalog.Projects.Get(entry.ProjectID)
		letters = append(letters, letter{entry, project.Name})
	}
	return map[string]any{"letters": letters, "total": len(entries), "stage": stage}, err
}

// selection is the open letters with ids from From to To, of one stage or of all. The page gives the newest id that
// it has shown, so that no action takes in a letter that has come since.
type selection struct {
	From  int64
	To    *int64
	Stage string
}

// choose never returns the zero filter without an error, since that means every letter.
func (c *Console) choose(ctx context.Context, s selection) (filter deadletter.Filter, err error) {
	if s.To == nil {
		return filter, refuse(http.StatusBadRequest, "Name the last dead letter to act on.")
	}
	entries, err := c.letters.List(ctx, deadletter.Filter{Stage: s.Stage})
	for _, entry := range entries {
		if entry.ID >= s.From && entry.ID <= *s.To {
			filter.IDs = append(filter.IDs, entry.ID)
		}
	}
	if err == nil && len(filter.IDs) == 0 {
		err = refuse(http.StatusNotFound, "No such dead letter is open. "+
			"Someone else may have replayed or discarded it.")
	}
	return filter, err
}

func (c *Console) replayLetters(ctx context.Context, _ *http.Request, s selection) (any, error) {
	filter, err := c.choose(ctx, s)
	if err != nil {
		return nil, err
	}
	return c.letters.Replay(ctx, filter)
}

func (c *Console) discardLetters(ctx context.Context, _ *http.Request, s selection) (any, error) {
	filter, err := c.choose(ctx, s)
	if err != nil {
		return nil, err
	}
	return c.letters.Discard(ctx, filter)
}

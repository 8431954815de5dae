package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

type deleteStatus struct {
	ID string `arg:"" help:"The id that the deletion was answered with."`
}

func (c *deleteStatus) Run(ctx context.Context, target *node.Target, parent *deleteCommand) error {
	return target.WithDeletions(ctx, func(s *deletion.Service) error {
		projectID := parent.Project
		// A deleted project is known only by its id.
		if s.Expired(projectID) != deletion.Forever {
			project, err := parent.find(s.Catalog)
			if err != nil {
				return err
			}
			projectID = project.ID
		}
		request, err := s.Journal().Find(ctx, projectID, c.ID)
		if err != nil {
			return fmt.Errorf("look for %q in the project %s: %w", c.ID, projectID, err)
		}
		status := request.Status()
		return parent.print(status, func() { printDeletion(status) })
	})
}

func printDeletion(s deletion.Status) {
	when := func(at *time.Time) string {
		if at == nil {
			return "not yet"
		}
		return at.Format(time.RFC3339)
	}
	fmt.Println("State:       ", s.State)
	fmt.Println("Received:    ", when(s.ReceivedAt))
	fmt.Printf("Matched:      %s, %s, %s; %d shared sessions keep their scores\n",
		counted(s.Matched.Traces, "trace"), counted(s.Matched.Scores, "score"), counted(s.Matched.Sessions, "session"),
		s.Matched.SharedSessions)
	fmt.Printf("Rows removed: %s (%s)\n", when(s.RemovedAt), counted(s.RowsRemoved, "row"))
	fmt.Println("Last check:  ", when(s.CheckedAt))
	fmt.Printf("Erased:       %s (%d bytes of raw events)\n", when(s.ErasedAt), s.RawBytesErased)
	if s.UnsearchedObjects > 0 {
		fmt.Printf("%d raw objects have neither an index nor a pointer, and were not searched.\n", s.UnsearchedObjects)
	}
	if s.FailedAttempts > 0 {
		fmt.Printf("%d attempts have failed, the last with: %s\n", s.FailedAttempts, cell(s.Error))
	}
}

func printFailingDeletions(failures catalog.DeletionFailures) {
	if failures.Count == 0 {
		return
	}
	fmt.Printf("\nDeletions that are failing, and are tried again: %d\n", failures.Count)
	printTable("DELETION\tPROJECT\tERROR", failures.Oldest, func(f catalog.DeletionFailure) []any {
		return []any{f.ID, f.ProjectID, f.Error}
	})
}

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

type deleteCommand struct {
	Traces deleteTraces `cmd:"" help:"Delete traces, with their spans, scores and media."`
	Scores deleteScores `cmd:"" help:"Delete scores."`
	User   deleteUser   `cmd:"" help:"Delete all traces that have been sent with a user id."`
	Status deleteStatus `cmd:"" help:"Show how far a deletion has come."`
	projectFlag
	outputFlags
	targetFlags
}

// deleteFunc submits a request to delete, and returns its id.
type deleteFunc func(s *deletion.Service, ctx context.Context, projectID string, ids ...string) (string, error)

func (c *deleteCommand) submit(
	ctx context.Context, target *node.Target, what string, ids []string, f deleteFunc,
) error {
	return target.WithDeletions(ctx, func(s *deletion.Service) error {
		project, err := c.find(s.Catalog)
		if err != nil {
			return err
		}
		if err := s.CheckBucket(ctx); err != nil {
			return err
		}
		id, err := f(s, ctx, project.ID, ids...)
		if err != nil {
			return err
		}
		telemetry.Audit(ctx, target.Log, "delete "+what, "id", id, "project", project.ID, "ids", len(ids))
		return c.print(map[string]string{"deletionId": id, "projectId": project.ID}, func() {
			fmt.Printf("The %s are being deleted from %s.\n", what, project.Name)
			printHowToFollow(project.ID, id)
		})
	})
}

func printHowToFollow(projectID, id string) {
	fmt.Printf("Follow it with: tracefold delete status %s --project %s\n", id, projectID)
}

type deleteTraces struct {
	IDs []string `arg:"" name:"id" sep:"none"`
}

func (c *deleteTraces) Run(ctx context.Context, target *node.Target, parent *deleteCommand) error {
	return parent.submit(ctx, target, "traces", c.IDs, (*deletion.Service).DeleteTraces)
}

type deleteScores struct {
	IDs []string `arg:"" name:"id" sep:"none"`
}

func (c *deleteScores) Run(ctx context.Context, target *node.Target, parent *deleteCommand) error {
	return parent.submit(ctx, target, "scores", c.IDs, (*deletion.Service).DeleteScores)
}

type deleteUser struct {
	ID string `arg:"" help:"The user id, as the traces have it."`
}

func (c *deleteUser) Run(ctx context.Context, target *node.Target, parent *deleteCommand) error {
	return parent.submit(ctx, target, "user's traces", []string{c.ID}, (*deletion.Service).DeleteUsers)
}

type projectsDelete struct {
	Project string `arg:"" help:"Id or name of the project."`
	Yes     bool   `help:"Do it. This cannot be undone."`
}

func (c *projectsDelete) Run(ctx context.Context, target *node.Target, parent *projectsCommand) error {
	return target.WithDeletions(ctx, func(s *deletion.Service) error {
		project, err := s.Catalog.FindProject(c.Project)
		// Beside Langfuse, only a project that it no longer knows can be deleted.
		if err != nil && s.Catalog.Attached() && catalog.ValidID(c.Project) {
			project = catalog.Project{ID: c.Project, Name: "a project that Langfuse does not have"}
			err = s.Catalog.SyncSource(ctx)
		}
		if err != nil {
			return err
		}
		if !c.Yes {
			return fmt.Errorf("this would delete %s (%s) with all its data and keys, for good: add --yes",
				project.Name, project.ID)
		}
		if err := s.CheckBucket(ctx); err != nil {
			return err
		}
		id, err := s.DeleteProject(ctx, project.ID)
		if err != nil {
			return err
		}
		telemetry.Audit(ctx, target.Log, "delete a project", "id", id, "project", project.ID)
		return parent.print(map[string]string{"deleted": project.ID, "deletionId": id}, func() {
			fmt.Printf("%s is being deleted.\n", project.Name)
			printHowToFollow(project.ID, id)
		})
	})
}

type projectsRetention struct {
	Project string `arg:"" help:"Id or name of the project."`
	Days    string `arg:"" help:"Days, such as 30 or 30d, or none. What is older is deleted at once."`
}

func (c *projectsRetention) Run(ctx context.Context, target *node.Target, parent *projectsCommand) error {
	days, err := strconv.Atoi(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(c.Days)), "d"))
	// Zero could be meant as for ever or as not at all.
	if !strings.EqualFold(c.Days, "none") && (err != nil || days <= 0) {
		return errors.New("the retention must be a number of days above zero, or none")
	}
	return target.WithDeletions(ctx, func(s *deletion.Service) error {
		project, err := s.Catalog.FindProject(c.Project)
		if err != nil {
			return err
		}
		if err := s.SetRetention(ctx, project.ID, days); err != nil {
			return err
		}
		telemetry.Audit(ctx, target.Log, "set a retention", "project", project.ID, "days", days)
		return parent.print(map[string]any{"projectId": project.ID, "retentionDays": days}, func() {
			fmt.Printf("%s keeps its data %s.\n", project.Name, retentionInWords(days))
		})
	})
}

func retentionInWords(days int) string {
	if days == 0 {
		return "for ever"
	}
	return fmt.Sprintf("for %d days", days)
}

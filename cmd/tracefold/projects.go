package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// Flags of a command that has subcommands may stand before or after the subcommand.
type projectsCommand struct {
	Create    projectsCreate    `cmd:"" help:"Create a project with its first key."`
	List      projectsList      `cmd:"" default:"1" help:"List the projects."`
	Move      projectsMove      `cmd:"" help:"Give a project to another organisation."`
	Revoke    projectsRevoke    `cmd:"" help:"Revoke all keys of a project. Its data stays."`
	Retention projectsRetention `cmd:"" help:"Have a project keep its data for so many days."`
	Delete    projectsDelete    `cmd:"" help:"Delete a project with all its data."`
	outputFlags
	targetFlags
}

type projectsCreate struct {
	Name         string `arg:"" help:"Name of the project."`
	Organization string `name:"org" default:"default" help:"Name of its organisation, which is created if it is new."`
	ID           string `help:"Its id, if the tables have its rows already. By default a new one."`
}

func (c *projectsCreate) Run(ctx context.Context, target *node.Target, parent *projectsCommand) error {
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		project, err := current.CreateProject(ctx, cmp.Or(c.ID, catalog.NewID()), c.Name, c.Organization)
		if err != nil {
			return err
		}
		telemetry.Audit(ctx, target.Log, "create a project",
			"organization", project.Organization.ID, "project", project.ID, "name", project.Name)
		return keyMaker{catalog: current, target: target, out: parent.outputFlags}.forProject(ctx, project)
	})
}

type projectsMove struct {
	Project      string `arg:"" help:"Id or name of the project."`
	Organization string `name:"org" required:"" help:"Name of the organisation, which is created if it is new."`
}

func (c *projectsMove) Run(ctx context.Context, target *node.Target, parent *projectsCommand) error {
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		before, err := current.FindProject(c.Project)
		if err != nil {
			return err
		}
		project, err := current.MoveProject(ctx, before.ID, c.Organization)
		if err != nil {
			return err
		}
		telemetry.Audit(ctx, target.Log, "move a project",
			"organization", project.Organization.ID, "project", project.ID, "from", before.Organization.ID)
		return parent.print(project, func() {
			fmt.Printf("%s belongs to the organisation %s. Its keys go on working.\n",
				project.Name, project.Organization.Name)
		})
	})
}

type projectsList struct{}

func (projectsList) Run(ctx context.Context, target *node.Target, parent *projectsCommand) error {
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		projects := current.Projects.All()
		slices.SortFunc(projects, func(a, b catalog.Project) int { return a.CreatedAt.Compare(b.CreatedAt) })
		return parent.print(projects, func() {
			printTable("ID\tNAME\tORGANISATION\tCREATED\tKEEPS DATA", projects, func(p catalog.Project) []any {
				days, _ := current.Deletions.Retention.Get(p.ID)
				return []any{p.ID, p.Name, p.Organization.Name, p.CreatedAt, retentionInWords(days)}
			})
		})
	})
}

type projectsRevoke struct {
	Project string `arg:"" help:"Id or name of the project."`
}

func (c *projectsRevoke) Run(ctx context.Context, target *node.Target, parent *projectsCommand) error {
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		project, err := current.FindProject(c.Project)
		if err != nil {
			return err
		}
		revoked := []string{}
		isActive := func(k catalog.Key) bool { return k.ProjectID == project.ID && k.RevokedAt == nil }
		for _, key := range current.Keys.Where(isActive) {
			if err := revokeKey(ctx, target, current, key.PublicKey); err != nil {
				return err
			}
			revoked = append(revoked, key.PublicKey)
		}
		return parent.print(map[string]any{"revoked": revoked}, func() {
			fmt.Printf("Revoked %d keys of %s.\n", len(revoked), project.Name)
		})
	})
}

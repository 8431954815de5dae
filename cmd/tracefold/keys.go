package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

type keysCommand struct {
	Create keysCreate `cmd:"" help:"Create a key pair. Its secret is shown this once."`
	List   keysList   `cmd:"" default:"withargs" help:"List the public keys."`
	Revoke keysRevoke `cmd:"" help:"Revoke a key pair."`
	outputFlags
	targetFlags
}

// projectFlag names a project. It may be left out where there is only one.
type projectFlag struct {
	Project string `help:"Id or name of the project. It may be left out where there is only one."`
}

func (f projectFlag) find(current *catalog.Catalog) (catalog.Project, error) {
	if f.Project != "" {
		return current.FindProject(f.Project)
	}
	if all := current.Projects.All(); len(all) == 1 {
		return all[0], nil
	}
	return catalog.Project{}, errors.New("name the project with --project; `tracefold projects list` shows them")
}

type keysCreate struct{ projectFlag }

func (c *keysCreate) Run(ctx context.Context, target *node.Target, parent *keysCommand) error {
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		project, err := c.find(current)
		if err != nil {
			return err
		}
		return createKey(ctx, current, project, parent.outputFlags)
	})
}

func createKey(ctx context.Context, current *catalog.Catalog, project catalog.Project, out outputFlags) error {
	key, secret, err := current.CreateKey(ctx, project.ID)
	if err != nil {
		return err
	}
	created := map[string]string{
		"projectId": project.ID, "projectName": project.Name, "publicKey": key.PublicKey, "secretKey": secret,
	}
	return out.print(created, func() {
		fmt.Printf("Project %s has the id %s. Keep this secret key: it is not shown again.\n\n",
			project.Name, project.ID)
		fmt.Printf("  export LANGFUSE_PUBLIC_KEY=%s\n  export LANGFUSE_SECRET_KEY=%s\n", key.PublicKey, secret)
	})
}

type keysList struct {
	Project string `help:"List only the keys of the project with this id or name."`
}

func (c *keysList) Run(ctx context.Context, target *node.Target, parent *keysCommand) error {
	type listed struct {
		PublicKey string     `json:"publicKey"`
		ProjectID string     `json:"projectId"`
		CreatedAt time.Time  `json:"createdAt"`
		RevokedAt *time.Time `json:"revokedAt"`
	}
	return target.WithCatalog(ctx, func(current *catalog.Catalog) (err error) {
		var only catalog.Project
		if c.Project != "" {
			only, err = current.FindProject(c.Project)
			if err != nil {
				return err
			}
		}
		keys := []listed{}
		isWanted := func(k catalog.Key) bool { return only.ID == "" || k.ProjectID == only.ID }
		for _, key := range current.Keys.Where(isWanted) {
			keys = append(keys, listed{key.PublicKey, key.ProjectID, key.CreatedAt, key.RevokedAt})
		}
		slices.SortFunc(keys, func(a, b listed) int { return a.CreatedAt.Compare(b.CreatedAt) })
		return parent.print(keys, func() {
			printTable("PUBLIC KEY\tPROJECT\tCREATED\tSTATE", keys, func(k listed) []any {
				project, _ := current.Projects.Get(k.ProjectID)
				state := "active"
				if k.RevokedAt != nil {
					state = "revoked " + cell(*k.RevokedAt)
				}
				return []any{k.PublicKey, project.Name, k.CreatedAt, state}
			})
		})
	})
}

type keysRevoke struct {
	PublicKey string `arg:"" help:"The public half of the pair."`
}

func (c *keysRevoke) Run(ctx context.Context, target *node.Target, parent *keysCommand) error {
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		if err := current.RevokeKey(ctx, c.PublicKey); err != nil {
			return err
		}
		return parent.print(map[string]any{"revoked": []string{c.PublicKey}}, func() {
			fmt.Println("Revoked", c.PublicKey)
		})
	})
}

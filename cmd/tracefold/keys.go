package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

type keysCommand struct {
	Create keysCreate `cmd:"" help:"Create a key pair for a project or an organisation. Its secret is shown this once."`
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

type keysCreate struct {
	projectFlag
	// Organization is a pointer, so that an empty name does not give a project's key.
	Organization *string `name:"org" help:"Create a key that manages the projects of this organisation, which is created if it is new."`
	Note         string  `help:"What the key is for."`
}

func (c *keysCreate) Run(ctx context.Context, target *node.Target, parent *keysCommand) error {
	if c.Organization != nil && c.Project != "" {
		return errors.New("a key belongs to a project or to an organisation: give only one of --project and --org")
	}
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		maker := keyMaker{current, target, parent.outputFlags, catalog.KeyRequest{Note: c.Note}}
		if c.Organization != nil {
			return maker.forOrganization(ctx, *c.Organization)
		}
		project, err := c.find(current)
		if err != nil {
			return err
		}
		return maker.forProject(ctx, project)
	})
}

// keyMaker creates a key, and prints it.
type keyMaker struct {
	catalog *catalog.Catalog
	target  *node.Target
	out     outputFlags
	request catalog.KeyRequest
}

func (m keyMaker) forProject(ctx context.Context, project catalog.Project) error {
	key, secret, err := m.catalog.CreateKey(ctx, project.ID, m.request)
	if err != nil {
		return err
	}
	auditKey(ctx, m.target, "create a key", key)
	created := map[string]string{
		"projectId": project.ID, "projectName": project.Name, "publicKey": key.PublicKey, "secretKey": secret,
	}
	return m.out.print(created, func() {
		fmt.Printf("Project %s has the id %s. Keep this secret key: it is not shown again.\n\n",
			project.Name, project.ID)
		fmt.Printf("  export LANGFUSE_PUBLIC_KEY=%s\n  export LANGFUSE_SECRET_KEY=%s\n", key.PublicKey, secret)
	})
}

func (m keyMaker) forOrganization(ctx context.Context, name string) error {
	key, secret, err := m.catalog.CreateOrganizationKey(ctx, name, m.request)
	if err != nil {
		return err
	}
	auditKey(ctx, m.target, "create a key", key)
	owner := key.Organization
	created := map[string]string{
		"organizationId": owner.ID, "organizationName": owner.Name, "publicKey": key.PublicKey, "secretKey": secret,
	}
	return m.out.print(created, func() {
		fmt.Printf("This key manages the organisation %s, which has %s. Keep its secret: it is not shown again.\n\n",
			owner.Name, counted(len(m.catalog.ProjectsOf(owner.ID)), "project"))
		fmt.Printf("  export ORG_PUBLIC_KEY=%s\n  export ORG_SECRET_KEY=%s\n", key.PublicKey, secret)
	})
}

func auditKey(ctx context.Context, target *node.Target, action string, key catalog.Key) {
	if key.ProjectID == "" {
		telemetry.Audit(ctx, target.Log, action, "organization", key.Organization.ID, "key", key.PublicKey)
		return
	}
	telemetry.Audit(ctx, target.Log, action, "project", key.ProjectID, "key", key.PublicKey)
}

type keysList struct {
	Project      string `xor:"owner" help:"List only the keys of the project with this id or name."`
	Organization string `xor:"owner" name:"org" help:"List only the keys that manage this organisation."`
}

func (c *keysList) wanted(current *catalog.Catalog) (func(catalog.Key) bool, error) {
	switch {
	case c.Project != "":
		project, err := current.FindProject(c.Project)
		return func(k catalog.Key) bool { return k.ProjectID == project.ID }, err
	case c.Organization != "":
		organization, err := current.FindOrganization(c.Organization)
		return func(k catalog.Key) bool { return k.Organization.ID == organization.ID }, err
	}
	return func(catalog.Key) bool { return true }, nil
}

// listedKey is what `keys list` tells of a key.
type listedKey struct {
	PublicKey    string               `json:"publicKey"`
	ProjectID    string               `json:"projectId"`
	Organization catalog.Organization `json:"organization,omitzero"`
	Note         string               `json:"note"`
	CreatedAt    time.Time            `json:"createdAt"`
	ExpiresAt    *time.Time           `json:"expiresAt"`
	LastUsedAt   *time.Time           `json:"lastUsedAt"`
	RevokedAt    *time.Time           `json:"revokedAt"`
}

func (c *keysList) Run(ctx context.Context, target *node.Target, parent *keysCommand) error {
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		isWanted, err := c.wanted(current)
		if err != nil {
			return err
		}
		keys := current.KeysWhere(isWanted)
		listed := []listedKey{}
		for _, k := range keys {
			listed = append(listed, listedKey{
				PublicKey: k.PublicKey, ProjectID: k.ProjectID, Organization: k.Organization, Note: k.Note,
				CreatedAt: k.CreatedAt, ExpiresAt: k.ExpiresAt, LastUsedAt: current.LastUse(k.PublicKey),
				RevokedAt: k.RevokedAt,
			})
		}
		return parent.print(listed, func() {
			printTable("PUBLIC KEY\tPROJECT\tCREATED\tSTATE\tLAST USED\tNOTE", keys, func(k catalog.Key) []any {
				lastUse := "-"
				if at := current.LastUse(k.PublicKey); at != nil {
					lastUse = cell(*at)
				}
				return []any{
					k.PublicKey, ownerInWords(current, k), k.CreatedAt, stateInWords(k), lastUse, cmp.Or(k.Note, "-"),
				}
			})
		})
	})
}

func ownerInWords(current *catalog.Catalog, key catalog.Key) string {
	if key.ProjectID == "" {
		return "(organisation " + key.Organization.Name + ")"
	}
	project, _ := current.Projects.Get(key.ProjectID)
	return project.Name
}

func stateInWords(key catalog.Key) string {
	switch {
	case key.RevokedAt != nil:
		return "revoked " + cell(*key.RevokedAt)
	case key.Expired():
		return "expired " + cell(*key.ExpiresAt)
	}
	return "active"
}

type keysRevoke struct {
	PublicKey string `arg:"" help:"The public half of the pair."`
}

func (c *keysRevoke) Run(ctx context.Context, target *node.Target, parent *keysCommand) error {
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		if err := revokeKey(ctx, target, current, c.PublicKey); err != nil {
			return err
		}
		return parent.print(map[string]any{"revoked": []string{c.PublicKey}}, func() {
			fmt.Println("Revoked", c.PublicKey)
		})
	})
}

func revokeKey(ctx context.Context, target *node.Target, current *catalog.Catalog, publicKey string) error {
	key, err := current.RevokeKey(ctx, publicKey)
	if err != nil {
		return err
	}
	auditKey(ctx, target, "revoke a key", key)
	return nil
}

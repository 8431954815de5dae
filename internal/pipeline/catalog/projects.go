package catalog

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const (
	maxNameBytes     = 200
	maxMetadataBytes = 16 << 10
)

// Project is a tenant.
type Project struct {
	ID           string       `json:"id"`
	Name         string       `json:"name"`
	CreatedAt    time.Time    `json:"createdAt"`
	Organization Organization `json:"organization"`
	// UpdatedAt is zero until the project is changed.
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
	// Metadata is a JSON object of its owner's, or empty.
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// Organization groups projects. It is no item of its own: its projects and its keys each hold a copy.
type Organization struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"createdAt"`
}

// NewID returns a random id that is safe in an object key.
func NewID() string { return strings.ToLower(rand.Text()) }

// ValidID reports whether a project's id is safe in an object key. The folder "_" belongs to no project.
var ValidID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$`).MatchString

func checkName(name string) error {
	if name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) {
		return refuse(ErrInvalid, "a name must have 1 to %d bytes and no control character", maxNameBytes)
	}
	return nil
}

// sameName ignores letter case, and whether an accent is a character of its own, as it often is on macOS.
func sameName(a, b string) bool { return strings.EqualFold(norm.NFC.String(a), norm.NFC.String(b)) }

// FindOrganization returns the organisation of that name. The first release could make two, and the older counts.
func (c *Catalog) FindOrganization(name string) (Organization, error) {
	isNamed := func(o Organization) bool { return o.ID != "" && sameName(o.Name, strings.TrimSpace(name)) }
	var named []Organization
	for _, project := range c.Projects.Where(func(p Project) bool { return isNamed(p.Organization) }) {
		named = append(named, project.Organization)
	}
	for _, key := range c.Keys.Where(func(k Key) bool { return isNamed(k.Organization) }) {
		named = append(named, key.Organization)
	}
	if len(named) == 0 {
		return Organization{}, refuse(ErrNotFound, "no organisation has the name %q", name)
	}
	return slices.MinFunc(named, func(a, b Organization) int { return a.CreatedAt.Compare(b.CreatedAt) }), nil
}

// organizationNamed is FindOrganization, but returns a new organisation if there is none.
func (c *Catalog) organizationNamed(name string) (Organization, error) {
	if found, err := c.FindOrganization(name); err == nil {
		return found, nil
	}
	name = strings.TrimSpace(name)
	return Organization{ID: NewID(), Name: name, CreatedAt: time.Now().UTC()}, checkName(name)
}

// ProjectsOf returns an organisation's projects, oldest first.
func (c *Catalog) ProjectsOf(organizationID string) []Project {
	projects := c.Projects.Where(func(p Project) bool { return p.Organization.ID == organizationID })
	slices.SortStableFunc(projects, func(a, b Project) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return projects
}

// ProjectEdit changes some of a project's fields. Those that are nil stay.
type ProjectEdit struct {
	Name     *string
	Metadata json.RawMessage
}

// applyTo measures the metadata as it is given. Stored, it has escapes that can make it longer.
func (e ProjectEdit) applyTo(project *Project) error {
	if len(e.Metadata) > maxMetadataBytes {
		return refuse(ErrInvalid, "the metadata must have at most %d bytes as JSON", maxMetadataBytes)
	}
	if e.Name != nil {
		project.Name = strings.TrimSpace(*e.Name)
	}
	if e.Metadata != nil {
		project.Metadata = e.Metadata
	}
	return nil
}

// CreateProject adds a project to the organisation of that name, which is created if it is new.
func (c *Catalog) CreateProject(ctx context.Context, id, name, organization string) (Project, error) {
	return c.createProject(ctx, id, ProjectEdit{Name: &name}, func() (Organization, error) {
		return c.organizationNamed(organization)
	})
}

// CreateProjectIn adds a project with a new id to an organisation that exists.
func (c *Catalog) CreateProjectIn(ctx context.Context, owner Organization, fields ProjectEdit) (Project, error) {
	return c.createProject(ctx, NewID(), fields, func() (Organization, error) { return owner, nil })
}

func (c *Catalog) createProject(
	ctx context.Context, id string, fields ProjectEdit, findOwner func() (Organization, error),
) (Project, error) {
	if !ValidID(id) {
		return Project{}, refuse(ErrInvalid,
			"an id must be 1 to 100 letters, digits, '-' and '_', and start with a letter or digit")
	}
	return c.Projects.change(ctx, id, func(project *Project) error {
		if _, deleted := c.Deletions.Projects.Get(id); deleted || project.ID != "" {
			return refuse(ErrTaken, "a project has, or had, the id %s", id)
		}
		owner, err := findOwner()
		if err != nil {
			return err
		}
		*project = Project{ID: id, CreatedAt: time.Now().UTC(), Organization: owner}
		if err := fields.applyTo(project); err != nil {
			return err
		}
		return c.checkProject(*project)
	})
}

// EditProject changes a project's name or metadata.
func (c *Catalog) EditProject(ctx context.Context, id string, edit ProjectEdit) (Project, error) {
	return c.changeProject(ctx, id, edit.applyTo)
}

// MoveProject gives a project to the organisation of that name, which is created if it is new.
func (c *Catalog) MoveProject(ctx context.Context, id, organization string) (Project, error) {
	return c.changeProject(ctx, id, func(project *Project) (err error) {
		project.Organization, err = c.organizationNamed(organization)
		return err
	})
}

func (c *Catalog) changeProject(ctx context.Context, id string, edit func(*Project) error) (Project, error) {
	return c.Projects.change(ctx, id, func(project *Project) error {
		if err := c.checkLive(id); err != nil {
			return err
		}
		before := *project
		if err := edit(project); err != nil {
			return err
		}
		project.UpdatedAt = time.Now().UTC()
		// The first release could give two projects one name, and they must still take other changes.
		if project.Name == before.Name && project.Organization.ID == before.Organization.ID {
			return nil
		}
		return c.checkProject(*project)
	})
}

// IsLive reports whether a project exists, and its deletion has not begun.
func (c *Catalog) IsLive(projectID string) bool {
	_, exists := c.Projects.Get(projectID)
	_, deleted := c.Deletions.Projects.Get(projectID)
	return exists && !deleted
}

// checkLive keeps anything from being added to a project behind the back of its deletion.
func (c *Catalog) checkLive(projectID string) error {
	if !c.IsLive(projectID) {
		return refuse(ErrNotFound, "no project has the id %s", projectID)
	}
	return nil
}

func (c *Catalog) checkProject(project Project) error {
	if err := checkName(project.Name); err != nil {
		return err
	}
	namesakes := c.Projects.Where(func(p Project) bool {
		return p.Organization.ID == project.Organization.ID && p.ID != project.ID && sameName(p.Name, project.Name)
	})
	if len(namesakes) > 0 {
		return refuse(ErrTaken, "the organisation %q already has a project %q, with the id %s",
			project.Organization.Name, namesakes[0].Name, namesakes[0].ID)
	}
	return nil
}

// ProjectCount returns the number of projects.
func (c *Catalog) ProjectCount() int { return c.Projects.Len() }

// FindProject returns the project with that id or name.
func (c *Catalog) FindProject(idOrName string) (Project, error) {
	if project, found := c.Projects.Get(idOrName); found {
		return project, nil
	}
	name := strings.TrimSpace(idOrName)
	named := c.Projects.Where(func(p Project) bool { return sameName(p.Name, name) })
	switch len(named) {
	case 0:
		return Project{}, fmt.Errorf("no project has the id or name %q", idOrName)
	case 1:
		return named[0], nil
	default:
		return Project{}, fmt.Errorf("%d projects are named %q: give the id", len(named), idOrName)
	}
}

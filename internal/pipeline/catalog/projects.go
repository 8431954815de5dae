package catalog

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
)

// Project is a tenant.
type Project struct {
	ID           string       `json:"id"`
	Name         string       `json:"name"`
	CreatedAt    time.Time    `json:"createdAt"`
	Organization Organization `json:"organization"`
}

// Organization groups projects.
type Organization struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"createdAt"`
}

// Key is an API key pair without its secret.
type Key struct {
	PublicKey string `json:"publicKey"`
	ProjectID string `json:"projectId"`
	// SecretHash is a plain SHA-256, which is enough for a secret that is random and long.
	SecretHash string     `json:"secretHash"`
	CreatedAt  time.Time  `json:"createdAt"`
	RevokedAt  *time.Time `json:"revokedAt,omitempty"`
}

// NewID returns a random id that is safe in an object key.
func NewID() string { return strings.ToLower(rand.Text()) }

func hashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Matches reports whether secret is the key's other half.
func (k Key) Matches(secret string) bool {
	return subtle.ConstantTimeCompare([]byte(hashSecret(secret)), []byte(k.SecretHash)) == 1
}

func checkName(name string) error {
	if name == "" || len(name) > 200 || strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("a name must have 1 to 200 bytes and no control character")
	}
	return nil
}

// ValidID reports whether a project's id is safe in an object key. The folder "_" belongs to no project.
var ValidID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$`).MatchString

var errInvalidID = errors.New("an id must be 1 to 100 letters, digits, '-' and '_', and start with a letter or digit")

// CreateProject adds a project to the organisation of that name, which is created with its first project.
func (c *Catalog) CreateProject(ctx context.Context, id, name, organization string) (Project, error) {
	_, exists := c.Projects.Get(id)
	_, deleted := c.Deletions.Projects.Get(id)
	if exists || deleted {
		return Project{}, fmt.Errorf("a project has, or had, the id %s", id)
	}
	if !ValidID(id) {
		return Project{}, errInvalidID
	}
	name = strings.TrimSpace(name)
	organization = strings.TrimSpace(organization)
	if err := errors.Join(checkName(name), checkName(organization)); err != nil {
		return Project{}, err
	}
	now := time.Now().UTC()
	project := Project{ID: id, Name: name, CreatedAt: now, Organization: Organization{NewID(), organization, now}}
	siblings := c.Projects.Where(func(p Project) bool { return strings.EqualFold(p.Organization.Name, organization) })
	for _, sibling := range siblings {
		if strings.EqualFold(sibling.Name, name) {
			return Project{}, fmt.Errorf("the organisation %q already has a project %q, with the id %s",
				organization, sibling.Name, sibling.ID)
		}
		project.Organization = sibling.Organization
	}
	return project, c.Projects.Put(ctx, project.ID, project)
}

// ProjectCount returns the number of projects.
func (c *Catalog) ProjectCount() int { return c.Projects.Len() }

// FindProject returns the project with that id or name.
func (c *Catalog) FindProject(idOrName string) (Project, error) {
	if project, found := c.Projects.Get(idOrName); found {
		return project, nil
	}
	name := strings.TrimSpace(idOrName)
	named := c.Projects.Where(func(p Project) bool { return strings.EqualFold(p.Name, name) })
	switch len(named) {
	case 0:
		return Project{}, fmt.Errorf("no project has the id or name %q", idOrName)
	case 1:
		return named[0], nil
	default:
		return Project{}, fmt.Errorf("%d projects are named %q: give the id", len(named), idOrName)
	}
}

// CreateKey adds a key pair to a project. The secret that it returns is stored nowhere.
func (c *Catalog) CreateKey(ctx context.Context, projectID string) (key Key, secret string, err error) {
	secret = "sk-lf-" + uuid.NewString()
	key = Key{
		PublicKey:  "pk-lf-" + uuid.NewString(),
		ProjectID:  projectID,
		SecretHash: hashSecret(secret),
		CreatedAt:  time.Now().UTC(),
	}
	return key, secret, c.Keys.Put(ctx, key.PublicKey, key)
}

// RevokeKey ends a key for good. Revoking it again changes nothing.
func (c *Catalog) RevokeKey(ctx context.Context, publicKey string) error {
	key, found := c.Keys.Get(publicKey)
	if !found {
		return errors.New("there is no such public key")
	}
	if key.RevokedAt != nil {
		return c.Save(ctx)
	}
	key.RevokedAt = new(time.Now().UTC())
	return c.Keys.Put(ctx, publicKey, key)
}

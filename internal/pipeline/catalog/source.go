package catalog

import (
	"context"
	"errors"
	"time"
)

// keyTimeout is how long a request waits to hear of a key that is not known yet.
const keyTimeout = 3 * time.Second

var (
	// ErrBadKey refuses a key that is unknown, wrong, revoked or expired.
	ErrBadKey = errors.New("the key is not valid")
	// ErrWrongKind refuses a valid key of an organisation where a project's is needed, and the other way round.
	ErrWrongKind = errors.New("the key is of the wrong kind")
	// ErrBlocked refuses a valid key whose organisation may not ingest.
	ErrBlocked = errors.New("the organisation is blocked")
	// ErrLangfuseOwns refuses a change to what is read from Langfuse.
	ErrLangfuseOwns = errors.New("this installation runs beside Langfuse, which keeps " +
		"projects, keys, retentions, models, score configs and uploaded media")
)

// Credentials are what a request came with.
type Credentials struct {
	Public, Secret string
	// PublicOnly says that the request claims no secret.
	PublicOnly bool
}

// Source takes the topic's place for projects, keys, models and score configs. It fills their tables with Replace,
// except that of the keys, which it keeps to itself.
type Source interface {
	// Sync returns once the tables have every change that was complete when it was called.
	Sync(context.Context) error
	// Authenticate has the errors of Catalog.Authenticate.
	Authenticate(context.Context, Credentials) (Key, error)
}

// Langfuse is what an installation shares with a Langfuse. It is zero if there is none.
type Langfuse struct {
	// Tables says that Langfuse made the tables in ClickHouse.
	Tables bool `json:"tables,omitempty"`
	// Postgres identifies the database that is the catalog.
	Postgres string `json:"postgres,omitempty"`
}

// Langfuse returns what `migrate` has found.
func (c *Catalog) Langfuse() Langfuse {
	shared, _ := c.langfuse.Get("shared")
	return shared
}

// SetLangfuse records what is shared, so that no process starts without the settings for it.
func (c *Catalog) SetLangfuse(ctx context.Context, shared Langfuse) error {
	if shared == c.Langfuse() {
		return nil
	}
	return c.langfuse.Put(ctx, "shared", shared)
}

// Attach hands the tables over to a source. It must be called before the catalog is shared.
func (c *Catalog) Attach(source Source) {
	c.source = source
	c.Projects.Replace(nil)
	c.Keys.Replace(nil)
	c.Models.Replace(nil)
	c.Imported.Replace(nil)
	c.ScoreConfigs.Replace(nil)
	c.Deletions.Retention.Replace(nil)
}

// Attached reports whether the catalog has a source.
func (c *Catalog) Attached() bool { return c.source != nil }

// SyncSource is Sync for what comes from the source, if there is one.
func (c *Catalog) SyncSource(ctx context.Context) error {
	if c.source == nil {
		return nil
	}
	return c.source.Sync(ctx)
}

// SyncProjects is Sync for projects, keys, models and score configs, wherever they come from. Concurrent callers share
// one call, so that requests with unknown keys cannot overload Kafka or Postgres.
func (c *Catalog) SyncProjects() error {
	ctx, cancel := context.WithTimeout(context.Background(), keyTimeout)
	defer cancel()
	if c.source != nil {
		return c.source.Sync(ctx)
	}
	began := false
	sync := func() (any, error) {
		began = true
		return nil, c.Sync(ctx)
	}
	_, err, _ := c.syncs.Do("", sync)
	// A call that was already under way may have missed the latest change. The next one cannot.
	if err == nil && !began {
		_, err, _ = c.syncs.Do("", sync)
	}
	return err
}

// Authenticate returns the project's key that credentials prove and its project, or ErrBadKey, ErrWrongKind or
// ErrBlocked. Any other error means that it cannot tell now.
func (c *Catalog) Authenticate(ctx context.Context, given Credentials) (key Key, project Project, err error) {
	if err := c.Err(); err != nil {
		return Key{}, Project{}, err
	}
	if c.source == nil {
		key, err = c.ownKey(given)
	} else {
		ctx, cancel := context.WithTimeout(ctx, keyTimeout)
		defer cancel()
		key, err = c.source.Authenticate(ctx, given)
	}
	project, exists := c.Projects.Get(key.ProjectID)
	switch {
	case err != nil:
		return Key{}, Project{}, err
	case key.Organization.ID != "":
		return Key{}, Project{}, ErrWrongKind
	case !exists:
		return Key{}, Project{}, ErrBadKey
	}
	return key, project, nil
}

// AuthenticateOrganization is Authenticate for an organisation's key, which always needs its secret. It brings the copy
// up to date first, so a revoked key never passes, and the caller sees every change that has been acknowledged.
func (c *Catalog) AuthenticateOrganization(given Credentials) (Key, error) {
	if c.source != nil {
		return Key{}, ErrLangfuseOwns
	}
	if err := c.SyncProjects(); err != nil {
		return Key{}, err
	}
	key, err := c.ownKey(given)
	if err == nil && (key.Organization.ID == "" || given.PublicOnly) {
		return Key{}, ErrWrongKind
	}
	return key, err
}

func (c *Catalog) ownKey(given Credentials) (Key, error) {
	key, found := c.Keys.Get(given.Public)
	if !found {
		// Another process may have added it a moment ago.
		if err := c.SyncProjects(); err != nil {
			return Key{}, err
		}
		key, found = c.Keys.Get(given.Public)
	}
	if !found || key.RevokedAt != nil || key.Expired() || (!given.PublicOnly && !key.Matches(given.Secret)) {
		return Key{}, ErrBadKey
	}
	c.noteUse(key.PublicKey, time.Now())
	return key, nil
}

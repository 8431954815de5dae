package catalog

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
)

const (
	publicKeyPrefix = "pk-lf-"
	secretKeyPrefix = "sk-lf-"
	// secretEndBytes is how much of a secret is kept, so that people can tell which one they hold.
	secretEndBytes = 4
	maxNoteBytes   = 1000
)

// A pair that its owner chooses must fit into a path and a Basic header, and its secret must be too long to guess.
var (
	validPublicKey = regexp.MustCompile(`^pk-lf-[A-Za-z0-9_-]{1,100}$`).MatchString
	validSecretKey = regexp.MustCompile(`^sk-lf-[!-~]{16,200}$`).MatchString
)

// Key is an API key pair without its secret. It belongs to a project or to an organisation.
type Key struct {
	PublicKey string `json:"publicKey"`
	// ProjectID is empty in an organisation's key. So the first release, which knows no such keys, refuses it.
	ProjectID    string       `json:"projectId"`
	Organization Organization `json:"organization,omitzero"`
	// SecretHash is a plain SHA-256, which is enough for a secret that is random and long.
	SecretHash string `json:"secretHash"`
	// SecretEnd is empty in a key of the first release.
	SecretEnd string     `json:"secretEnd,omitempty"`
	Note      string     `json:"note,omitempty"`
	CreatedAt time.Time  `json:"createdAt"`
	ExpiresAt *time.Time `json:"expiresAt,omitempty"`
	RevokedAt *time.Time `json:"revokedAt,omitempty"`
}

func hashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Matches reports whether secret is the key's other half.
func (k Key) Matches(secret string) bool {
	return subtle.ConstantTimeCompare([]byte(hashSecret(secret)), []byte(k.SecretHash)) == 1
}

// Expired reports whether the key's time is up.
func (k Key) Expired() bool { return k.ExpiresAt != nil && !time.Now().Before(*k.ExpiresAt) }

// DisplaySecret returns the secret without its middle.
func (k Key) DisplaySecret() string { return secretKeyPrefix + "..." + k.SecretEnd }

// KeyRequest describes a key to create. Its zero value asks for a random pair that never expires.
type KeyRequest struct {
	Note      string
	ExpiresAt *time.Time
	// PublicKey and SecretKey are both set if the key's owner has chosen them.
	PublicKey, SecretKey string
}

func (r KeyRequest) check() error {
	switch {
	case len(r.Note) > maxNoteBytes || strings.ContainsFunc(r.Note, unicode.IsControl):
		return refuse(ErrInvalid, "a note must have at most %d bytes and no control character", maxNoteBytes)
	case r.ExpiresAt != nil && !r.ExpiresAt.After(time.Now()):
		return refuse(ErrInvalid, "a key must expire in the future")
	case r.PublicKey == "" || r.SecretKey == "":
		return refuse(ErrInvalid, "give both the public and the secret key, or neither")
	case !validPublicKey(r.PublicKey):
		return refuse(ErrInvalid, "a public key must be %s and 1 to 100 letters, digits, '-' and '_'", publicKeyPrefix)
	case !validSecretKey(r.SecretKey):
		return refuse(ErrInvalid, "a secret key must be %s and 16 to 200 ASCII characters without spaces",
			secretKeyPrefix)
	}
	return nil
}

// CreateKey adds a key pair to a project. The secret that it returns is stored nowhere.
func (c *Catalog) CreateKey(ctx context.Context, projectID string, request KeyRequest) (Key, string, error) {
	return c.createKey(ctx, request, func(key *Key) error {
		key.ProjectID = projectID
		return c.checkLive(projectID)
	})
}

// CreateOrganizationKey is CreateKey for the organisation of that name, which is created if it is new.
func (c *Catalog) CreateOrganizationKey(ctx context.Context, name string, request KeyRequest) (Key, string, error) {
	return c.createKey(ctx, request, func(key *Key) (err error) {
		key.Organization, err = c.organizationNamed(name)
		return err
	})
}

func (c *Catalog) createKey(ctx context.Context, request KeyRequest, setOwner func(*Key) error) (Key, string, error) {
	request.Note = strings.TrimSpace(request.Note)
	if request.PublicKey == "" && request.SecretKey == "" {
		request.PublicKey = publicKeyPrefix + uuid.NewString()
		request.SecretKey = secretKeyPrefix + uuid.NewString()
	}
	if err := request.check(); err != nil {
		return Key{}, "", err
	}
	secret := request.SecretKey
	key, err := c.Keys.change(ctx, request.PublicKey, func(key *Key) error {
		// Browsers and rows still hold an old public key, so it must never come to mean another project.
		if c.Keys.everHad(request.PublicKey) {
			return refuse(ErrTaken, "that public key is in use or has been, so choose another")
		}
		*key = Key{
			PublicKey:  request.PublicKey,
			SecretHash: hashSecret(secret),
			SecretEnd:  secret[len(secret)-secretEndBytes:],
			Note:       request.Note,
			CreatedAt:  time.Now().UTC(),
			ExpiresAt:  request.ExpiresAt,
		}
		return setOwner(key)
	})
	return key, secret, err
}

// KeysWhere returns the keys that match, oldest first.
func (c *Catalog) KeysWhere(match func(Key) bool) []Key {
	keys := c.Keys.Where(match)
	slices.SortStableFunc(keys, func(a, b Key) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return keys
}

// RevokeKey ends a key for good, and returns it. Revoking it again changes nothing.
func (c *Catalog) RevokeKey(ctx context.Context, publicKey string) (Key, error) {
	key, found := c.Keys.Get(publicKey)
	if !found {
		return Key{}, refuse(ErrNotFound, "there is no such public key")
	}
	if key.RevokedAt != nil {
		return key, c.Save(ctx)
	}
	// Nothing else changes a key, so this write needs no condition, and never has to wait for others.
	key.RevokedAt = new(time.Now().UTC())
	return key, c.Keys.Put(ctx, publicKey, key)
}

// DeleteKey removes all that the catalog has of a key.
func (c *Catalog) DeleteKey(ctx context.Context, publicKey string) error {
	if _, used := c.uses.saved.Get(publicKey); used {
		if err := c.uses.saved.Delete(ctx, publicKey); err != nil {
			return err
		}
	}
	return c.Keys.Delete(ctx, publicKey)
}

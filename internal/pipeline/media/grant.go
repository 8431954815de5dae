package media

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/client/objstore"
)

// ErrDenied means that a URL is not one that we signed for this use, or has expired.
var ErrDenied = errors.New("the URL has expired or its signature is wrong")

// Grant is what one of our own URLs allows its bearer to do.
type Grant struct {
	Method      string `json:"method"`
	ProjectID   string `json:"project"`
	ID          string `json:"id"`
	ContentType string `json:"type"`
	Size        int64  `json:"size"`
	SHA256      string `json:"sha256,omitempty"`
	// Expires is in seconds since the epoch.
	Expires int64 `json:"expires"`
	// KeyName names a signing key that is kept in the store.
	KeyName string `json:"key,omitempty"`
}

// signedURL does not sign the origin, which a proxy may change on the way back to us.
func (s *Store) signedURL(ctx context.Context, origin string, grant Grant) (_ string, err error) {
	if s.config.SigningKey == "" {
		grant.KeyName, err = s.ensureSigningKey(ctx, grant.ProjectID)
		if err != nil {
			return "", err
		}
	}
	encoded, err := json.Marshal(grant)
	if err != nil {
		return "", fmt.Errorf("encode a grant: %w", err)
	}
	signature, err := s.signature(ctx, grant, encoded)
	if err != nil {
		return "", err
	}
	return strings.TrimRight(cmp.Or(s.config.PublicURL, origin), "/") + "/api/public/media/" + grant.ID +
		"/content?grant=" + base64.RawURLEncoding.EncodeToString(encoded) + "&signature=" + signature, nil
}

// Admit returns the grant in the query of one of our own URLs, or ErrDenied unless it allows method on the medium id.
func (s *Store) Admit(ctx context.Context, method, id string, query url.Values) (Grant, error) {
	var grant Grant
	encoded, err := base64.RawURLEncoding.DecodeString(query.Get("grant"))
	if err != nil || json.Unmarshal(encoded, &grant) != nil {
		return Grant{}, ErrDenied
	}
	// The grant is not verified yet, and these two of its fields go into the key of an object.
	leavesFolder := strings.Contains(grant.ProjectID+grant.KeyName, "/")
	if leavesFolder || grant.Method != method || grant.ID != id || time.Now().Unix() > grant.Expires {
		return Grant{}, ErrDenied
	}
	want, err := s.signature(ctx, grant, encoded)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) && !errors.Is(err, objstore.ErrInvalidKey) {
		return Grant{}, err
	}
	if err != nil || !hmac.Equal([]byte(want), []byte(query.Get("signature"))) {
		return Grant{}, ErrDenied
	}
	return grant, nil
}

func (s *Store) signature(ctx context.Context, grant Grant, encoded []byte) (_ string, err error) {
	key := []byte(s.config.SigningKey)
	if len(key) == 0 {
		key, err = s.config.Objects.Get(ctx, s.signingKeys(grant.ProjectID)+grant.KeyName, 0, -1)
		if err != nil {
			return "", err
		}
	}
	mac := hmac.New(sha256.New, key)
	mac.Write(encoded)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)), nil
}

func (s *Store) signingKeys(projectID string) string { return s.folder(projectID) + "signing-keys/" }

// ensureSigningKey returns the name of a key that every process can read. Two processes that start together make a key
// each, and both keys are valid.
func (s *Store) ensureSigningKey(ctx context.Context, projectID string) (string, error) {
	for key, err := range s.config.Objects.List(ctx, s.signingKeys(projectID)) {
		return path.Base(key), err
	}
	name := rand.Text()
	return name, s.config.Objects.Put(ctx, s.signingKeys(projectID)+name, []byte(rand.Text()))
}

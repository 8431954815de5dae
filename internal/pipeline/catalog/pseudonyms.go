package catalog

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// pseudonymPrefix starts every pseudonym. Pseudonyms are stored, so their definition must not change.
const pseudonymPrefix = "masked-"

// Pseudonyms returns the function that gives the pseudonym of a project's masked user or session id.
// It makes the secret key, unless there is one.
//
// Two processes that start together may each make a key. Both are kept: the older serves for new rows as soon as a
// process has heard of it, and StoredIDs covers all.
func (c *Catalog) Pseudonyms(ctx context.Context) (func(projectID, id string) string, error) {
	if len(c.pseudonymKeys.All()) == 0 {
		// These ids sort by time.
		id, err := uuid.NewV7()
		if err != nil {
			return nil, err
		}
		if err := c.pseudonymKeys.Put(ctx, id.String(), rand.Text()); err != nil {
			return nil, err
		}
	}
	// No key is ever removed.
	return func(projectID, id string) string { return pseudonym(c.pseudonymKeys.All()[0], projectID, id) }, nil
}

// StoredIDs returns some user or session ids, followed by every pseudonym under which they may be stored.
func (c *Catalog) StoredIDs(projectID string, ids ...string) []string {
	stored := slices.Clone(ids)
	for _, key := range c.pseudonymKeys.All() {
		for _, id := range ids {
			stored = append(stored, pseudonym(key, projectID, id))
		}
	}
	return stored
}

// pseudonym differs between projects, so that tenants cannot tell that they share a user.
func pseudonym(key, projectID, id string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(projectID + "\x00" + id))
	return pseudonymPrefix + strings.ToLower(base32.StdEncoding.EncodeToString(mac.Sum(nil)[:15]))
}

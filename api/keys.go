package api

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// presentKey returns a key as replies give it. Newer SDKs call its note a name.
func (p provisioning) presentKey(key catalog.Key) gin.H {
	return gin.H{
		"id":               key.PublicKey,
		"publicKey":        key.PublicKey,
		"displaySecretKey": key.DisplaySecret(),
		"note":             orNull(key.Note),
		"name":             orNull(key.Note),
		"createdAt":        key.CreatedAt.Format(isoTime),
		"expiresAt":        timeOrNull(key.ExpiresAt),
		"lastUsedAt":       timeOrNull(p.catalog.LastUse(key.PublicKey)),
	}
}

func (p provisioning) listProjectKeys(a *action) error {
	return p.listKeys(a, func(key catalog.Key) bool { return key.ProjectID == a.target.ID })
}

func (p provisioning) listOrganizationKeys(a *action) error {
	return p.listKeys(a, func(key catalog.Key) bool { return key.Organization.ID == a.organization.ID })
}

func (p provisioning) listKeys(a *action, isOwned func(catalog.Key) bool) error {
	if err := p.catalog.SaveUses(a.ctx); err != nil {
		return err
	}
	keys := []gin.H{}
	for _, key := range p.catalog.KeysWhere(isOwned) {
		if key.RevokedAt == nil {
			keys = append(keys, p.presentKey(key))
		}
	}
	a.JSON(http.StatusOK, gin.H{"apiKeys": keys})
	return nil
}

func (p provisioning) readKeyRequest(a *action) (request catalog.KeyRequest, err error) {
	fields := []string{"note", "name", "expiresAt", "publicKey", "secretKey", "role"}
	body, err := p.readChange(a, fields...)
	if err := cmp.Or(err, checkStrings(body, fields...)); err != nil {
		return request, err
	}
	if body.Get("role").IsSet() {
		return request, invalidField("role", "Tracefold has no roles: every key may do all that its project can")
	}
	if body.Get("note").IsSet() && body.Get("name").IsSet() {
		return request, invalidField("name", "it is another word for note, so give only one of them")
	}
	if expiry := body.Get("expiresAt"); expiry.IsSet() {
		at, err := isotime.Parse(expiry.Str(), new(row.Adjustments))
		if err != nil {
			return request, invalidField("expiresAt", err.Error())
		}
		request.ExpiresAt = new(at.Std().UTC())
	}
	request.Note = cmp.Or(body.Get("note").Str(), body.Get("name").Str())
	request.PublicKey = strings.TrimSpace(body.Get("publicKey").Str())
	request.SecretKey = strings.TrimSpace(body.Get("secretKey").Str())
	return request, nil
}

func (p provisioning) createKey(a *action) error {
	request, err := p.readKeyRequest(a)
	if err != nil {
		return err
	}
	key, secret, err := p.catalog.CreateKey(a.ctx, a.target.ID, request)
	a.record("key", key.PublicKey)
	if err != nil {
		return err
	}
	reply := p.presentKey(key)
	reply["secretKey"] = secret
	a.Header("Cache-Control", "no-store")
	a.JSON(http.StatusOK, reply)
	return nil
}

func (p provisioning) revokeKey(a *action) error {
	key, found := p.catalog.Keys.Get(a.Param("keyId"))
	if !found || key.ProjectID != a.target.ID {
		return refuse(http.StatusNotFound, "The project has no key with that id.")
	}
	a.record("key", key.PublicKey)
	if _, err := p.catalog.RevokeKey(a.ctx, key.PublicKey); err != nil {
		return err
	}
	a.JSON(http.StatusOK, gin.H{"success": true})
	return nil
}

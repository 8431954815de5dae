package api

import (
	"errors"
	"net/http"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

type access int

const (
	secretKey access = iota // Basic, with both halves of a pair
	anyKey                  // that, or Bearer with a public key alone
)

// maxSDKBytes bounds the SDK's name and version, which every row and pointer repeats.
const maxSDKBytes = 200

// caller is who sent a request.
type caller struct {
	project    catalog.Project
	publicOnly bool
	row.Attribution
}

func (s *Server) authenticate(r *http.Request, needs access) (caller, error) {
	public, secret, basic := r.BasicAuth()
	if !basic {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if scheme == "" {
			return caller{}, refuse(http.StatusUnauthorized, "No authorization header")
		}
		if public = token; !strings.EqualFold(scheme, "Bearer") {
			return caller{}, refuse(http.StatusUnauthorized, "Invalid authorization header: use Basic with the public and the secret key")
		}
	}
	// Keys are pasted from files and terminals, with their line ends.
	public, secret = strings.TrimSpace(public), strings.TrimSpace(secret)
	key, project, err := s.Catalog.Authenticate(r.Context(), catalog.Credentials{Public: public, Secret: secret, PublicOnly: !basic})
	switch {
	case errors.Is(err, catalog.ErrBadKey):
		return caller{}, refuse(http.StatusUnauthorized, "Invalid credentials. Check that the keys belong together and to this host.")
	case errors.Is(err, catalog.ErrBlocked):
		return caller{}, refuse(http.StatusForbidden, "Ingestion is suspended for this organisation.")
	case err != nil:
		return caller{}, err
	}
	if !basic && needs == secretKey {
		return caller{}, refuse(http.StatusForbidden, "A public key alone may only send scores. Use Basic with the secret key.")
	}
	return caller{project, !basic, row.Attribution{
		APIKey: key.PublicKey, SDKName: sdkText(r, "x-langfuse-sdk-name"), SDKVersion: sdkText(r, "x-langfuse-sdk-version"),
	}}, nil
}

// find gets an item of the catalog, which another process may have added a moment ago.
func find[T any](s *Server, table *catalog.Table[T], id string) (item T, found bool, err error) {
	if item, found = table.Get(id); !found {
		err = s.Catalog.SyncProjects()
		item, found = table.Get(id)
	}
	return item, found, err
}

// langfuseHeader also reads a header that is spelled with underscores, as some exporters' settings force.
func langfuseHeader(r *http.Request, name string) string {
	if value := r.Header.Get(name); value != "" {
		return value
	}
	return r.Header.Get(strings.ReplaceAll(name, "-", "_"))
}

func sdkText(r *http.Request, header string) string {
	value := langfuseHeader(r, header)
	if value == "" {
		return "unknown"
	}
	return strings.ToValidUTF8(value[:min(len(value), maxSDKBytes)], "\uFFFD")
}

package api

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// access is the key that a route needs.
type access int

const (
	secretKey access = iota // Basic, with the public and the secret key
	anyKey                  // the same, or Bearer with the public key alone
)

// maxSDKBytes bounds the SDK's name and version, which every row and pointer repeats.
const maxSDKBytes = 200

type authenticator interface {
	// Authenticate returns catalog.ErrBadKey or catalog.ErrBlocked to refuse. Any other error is an outage.
	Authenticate(context.Context, catalog.Credentials) (catalog.Key, catalog.Project, error)
}

// caller is who sent a request.
type caller struct {
	project    catalog.Project
	publicOnly bool
	row.Attribution
}

func (g *gate) authenticate(ctx context.Context, r *http.Request, needs access) (caller, error) {
	credentials, err := credentialsOf(r)
	if err != nil {
		return caller{}, err
	}
	key, project, err := g.keys.Authenticate(ctx, credentials)
	switch {
	case errors.Is(err, catalog.ErrBadKey):
		return caller{}, refuse(http.StatusUnauthorized,
			"Invalid credentials. Check that the keys belong together and to this host.")
	case errors.Is(err, catalog.ErrBlocked):
		return caller{}, refuse(http.StatusForbidden, "Ingestion is suspended for this organisation.")
	case err != nil:
		return caller{}, err
	case credentials.PublicOnly && needs == secretKey:
		return caller{}, refuse(http.StatusForbidden,
			"A public key alone may only send scores. Use Basic with the secret key.")
	}
	attribution := row.Attribution{
		APIKey:     key.PublicKey,
		SDKName:    sdkText(r, "x-langfuse-sdk-name"),
		SDKVersion: sdkText(r, "x-langfuse-sdk-version"),
	}
	return caller{project: project, publicOnly: credentials.PublicOnly, Attribution: attribution}, nil
}

// credentialsOf trims the keys, because people paste them from files and terminals with their line ends.
func credentialsOf(r *http.Request) (catalog.Credentials, error) {
	if public, secret, isBasic := r.BasicAuth(); isBasic {
		return catalog.Credentials{Public: strings.TrimSpace(public), Secret: strings.TrimSpace(secret)}, nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if scheme == "" {
		return catalog.Credentials{}, refuse(http.StatusUnauthorized, "No authorization header")
	}
	if !strings.EqualFold(scheme, "Bearer") {
		return catalog.Credentials{}, refuse(http.StatusUnauthorized,
			"Invalid authorization header: use Basic with the public and the secret key")
	}
	return catalog.Credentials{Public: strings.TrimSpace(token), PublicOnly: true}, nil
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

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
	secretKey       access = iota // Basic, with a project's public and secret key
	anyKey                        // the same, or Bearer with the public key alone
	organizationKey               // Basic, with an organisation's public and secret key
)

// maxSDKBytes bounds the SDK's name and version, which every row and pointer repeats.
const maxSDKBytes = 200

type authenticator interface {
	// Both methods return catalog.ErrBadKey, catalog.ErrWrongKind or catalog.ErrBlocked to refuse. Beside Langfuse an
	// organisation gets catalog.ErrLangfuseOwns. Any other error is an outage.
	Authenticate(context.Context, catalog.Credentials) (catalog.Key, catalog.Project, error)
	AuthenticateOrganization(catalog.Credentials) (catalog.Key, error)
}

// caller is who sent a request.
type caller struct {
	// Either the project or the organisation is set, as the key is.
	project      catalog.Project
	organization catalog.Organization
	publicOnly   bool
	row.Attribution
}

func (g *gate) authenticate(ctx context.Context, r *http.Request, needs access) (caller, error) {
	credentials, err := credentialsOf(r)
	if err != nil {
		return caller{}, err
	}
	var key catalog.Key
	var project catalog.Project
	if needs == organizationKey {
		key, err = g.keys.AuthenticateOrganization(credentials)
	} else {
		key, project, err = g.keys.Authenticate(ctx, credentials)
	}
	switch {
	case errors.Is(err, catalog.ErrWrongKind) && needs == organizationKey:
		return caller{}, refuse(http.StatusForbidden,
			"This route needs an organisation's public and secret key. `tracefold keys create --org NAME` makes them.")
	case errors.Is(err, catalog.ErrWrongKind):
		return caller{}, refuse(http.StatusForbidden,
			"An organisation's key only manages projects and their keys. This route needs a project's key.")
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
	return caller{
		project: project, organization: key.Organization, publicOnly: credentials.PublicOnly, Attribution: attribution,
	}, nil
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

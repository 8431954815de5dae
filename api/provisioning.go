package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

const (
	// actionTimeout bounds all the writes of one request.
	actionTimeout = time.Minute
	// The catalog keeps every entry, so an organisation may add only so much. A change counts as its body, and as
	// changeBytes for the rest of its entry.
	hourlyOrganizationBytes = 32 << 20
	changeBytes             = 512
)

// provisioning serves the routes with which an organisation manages its projects, their keys and their limits.
// Authentication has brought the catalog up to date, so each route sees all that any process has acknowledged.
type provisioning struct {
	gate      *gate
	catalog   *catalog.Catalog
	deletions *deletion.Service
	limiter   *writeLimiter
	log       *slog.Logger
}

// action is a call with an organisation's key.
type action struct {
	*call
	// target is the project that the path names, if it names one.
	target catalog.Project
	// details go into the audit log.
	details []any
}

func (a *action) record(details ...any) { a.details = append(a.details, details...) }

// route keeps a handler within the caller's organisation, and logs what it did under the name.
func (p provisioning) route(name string, handle func(*action) error) gin.HandlerFunc {
	return p.gate.routeFor(organizationKey, replyJSON, func(c *call) error {
		// A client that hangs up must not leave an action half done.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), actionTimeout)
		defer cancel()
		c.ctx = ctx
		a := &action{call: c, details: []any{"organization", c.organization.ID}}
		err := p.findTarget(a)
		if err == nil {
			err = explainCatalogError(handle(a))
		}
		switch {
		case isRefusal(err):
			a.record("outcome", "refused")
		case err != nil:
			// A write that has failed may still have taken effect.
			a.record("outcome", "unknown")
		default:
			a.record("outcome", "done")
		}
		telemetry.Audit(telemetry.WithOperator(c.Request, c.APIKey).Context(), p.log, name, a.details...)
		return err
	})
}

// findTarget gives the same answer for another organisation's project as for none.
func (p provisioning) findTarget(a *action) error {
	if _, named := a.Params.Get("id"); !named {
		return nil
	}
	project, found := p.catalog.Projects.Get(a.pathID())
	if found {
		a.record("project", project.ID)
	}
	if !found || project.Organization.ID != a.organization.ID {
		return refuse(http.StatusNotFound, "This organisation has no project with that id.")
	}
	a.target = project
	return nil
}

// explainCatalogError turns the catalog's reasons into refusals, and returns any other error as it is.
func explainCatalogError(err error) error {
	switch {
	case errors.Is(err, catalog.ErrInvalid):
		return badRequest(err)
	case errors.Is(err, catalog.ErrTaken):
		return refuse(http.StatusConflict, "%v", err)
	case errors.Is(err, catalog.ErrNotFound):
		return refuse(http.StatusNotFound, "%v", err)
	}
	return err
}

// readChange reads a body that may have only these fields, and counts it against the organisation's limit. An unknown
// field is refused, because its sender would believe in a retention, an expiry or a limit that does not hold.
func (p provisioning) readChange(a *action, fields ...string) (jsonv.Value, error) {
	body := jsonv.NewObject()
	if a.Request.ContentLength != 0 {
		var err error
		if body, err = a.readJSON(); err != nil {
			return body, err
		}
	}
	if body.Kind() != jsonv.Object {
		return body, refuse(http.StatusBadRequest, "The body must be a JSON object.")
	}
	for _, member := range body.Members() {
		if !slices.Contains(fields, member.Key) {
			return body, invalidField(member.Key, "this route knows only the fields "+strings.Join(fields, ", "))
		}
	}
	if !p.limiter.take(a.organization.ID, changeBytes+len(body.JSON()), hourlyOrganizationBytes) {
		return body, refuse(http.StatusTooManyRequests,
			"The organisation has written its limit of %d bytes of changes an hour.", hourlyOrganizationBytes).
			retryIn(2 * time.Minute)
	}
	return body, nil
}

// checkStrings refuses a body in which one of the fields is set to anything but a string.
func checkStrings(body jsonv.Value, fields ...string) error {
	for _, field := range fields {
		if value := body.Get(field); value.IsSet() && value.Kind() != jsonv.String {
			return invalidField(field, "it must be a string")
		}
	}
	return nil
}

// orNull returns nil for a zero value, which a reply then gives as null.
func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// timeOrNull returns a time as replies give it.
func timeOrNull(moment *time.Time) *string {
	if moment == nil {
		return nil
	}
	return new(moment.UTC().Format(isoTime))
}

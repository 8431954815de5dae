package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// maxMediumBytes bounds a medium that the viewer shows, which passes through this process's memory.
const maxMediumBytes = 64 << 20

func (c *Console) read(route query.Route) operation {
	return func(ctx context.Context, r *http.Request) (any, error) {
		project, err := c.catalog.FindProject(r.PathValue("project"))
		if err != nil {
			return nil, refuse(http.StatusNotFound, "%v", err)
		}
		question := query.Question{ProjectID: project.ID, ID: r.URL.Query().Get("id"), Values: r.URL.Query()}
		answer, err := c.reads.Answer(ctx, route, question)
		if refusal, refused := errors.AsType[*query.Refusal](err); refused {
			return nil, refuse(refusal.Status, "%s", refusal.Message)
		}
		return json.RawMessage(answer), err
	}
}

// content is the one read of a trace that is audited. The viewer makes it for each trace or span that it shows, and
// repeats the other reads for as long as a trace is open.
func (c *Console) content(ctx context.Context, r *http.Request) (any, error) {
	if project, err := c.catalog.FindProject(r.PathValue("project")); err == nil {
		telemetry.Audit(ctx, c.log, "read a trace",
			"project", project.ID, "id", r.URL.Query().Get("id"), "span", r.URL.Query().Get("span"))
	}
	return c.read(query.ViewContent)(ctx, r)
}

// medium answers with a type that holds no program, because the page shows the bytes under its own origin.
func (c *Console) medium(ctx context.Context, r *http.Request) (any, error) {
	project, err := c.catalog.FindProject(r.PathValue("project"))
	if err != nil {
		return nil, refuse(http.StatusNotFound, "%v", err)
	}
	found, err := c.media.Find(ctx, project.ID, r.PathValue("id"))
	switch {
	case errors.Is(err, media.ErrUnknown), errors.Is(err, media.ErrNotUploaded):
		return nil, refuse(http.StatusNotFound, "%v", err)
	case err != nil:
		return nil, err
	case found.Size > maxMediumBytes:
		return nil, refuse(http.StatusUnprocessableEntity, "It is larger than the %d bytes that the viewer shows. "+
			"The media API has it.", maxMediumBytes)
	}
	data, err := c.media.Read(ctx, found)
	contentType, _ := media.Presentation(found.ID, found.ContentType)
	return map[string]any{"contentType": contentType, "base64": data}, err
}

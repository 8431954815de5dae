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
		if question.ID != "" {
			telemetry.Audit(ctx, c.log, "read a trace", "project", question.ProjectID, "id", question.ID)
		}
		answer, err := c.reads.Answer(ctx, route, question)
		if refusal, refused := errors.AsType[*query.Refusal](err); refused {
			return nil, refuse(refusal.Status, "%s", refusal.Message)
		}
		return json.RawMessage(answer), err
	}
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

package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// postRunItem ties a trace to an item of a dataset in a run. Datasets and runs are Langfuse's, in its Postgres.
func (s *Server) postRunItem(c *call) error {
	if s.Postgres == nil {
		return refuse(http.StatusNotFound, "Datasets are kept by Langfuse, and this installation does not run beside one.")
	}
	body, err := s.readJSON(c)
	if err != nil {
		return err
	}
	asked, err := readRunItem(body)
	if err != nil {
		return badRequest(err)
	}
	defer s.limitMasking(c, 0)()
	ctx, cancel := context.WithTimeout(c.Request.Context(), storeTimeout)
	defer cancel()
	item, err := postgres.FindItem(ctx, s.Postgres, c.project.ID, asked.itemID, asked.version)
	if errors.Is(err, postgres.ErrNoItem) {
		return refuse(http.StatusNotFound, "The project has no active dataset item with this id.")
	} else if err != nil {
		return err
	}
	item.ID, item.TraceID, item.ObservationID, item.CreatedAt = uuid.NewString(), asked.traceID, asked.observationID, row.TimeOf(asked.run.CreatedAt)
	if s.Writes.Batch().Legacy {
		err = s.storeRunItem(ctx, c, item, asked)
	} else {
		// In this mode the SDK puts the experiment on its spans, under the id that it gets here.
		name := jsonv.NewArray(jsonv.NewString("langfuse-experiment-v1"), jsonv.NewString(item.ProjectID), jsonv.NewString(item.DatasetID), jsonv.NewString(asked.run.Name))
		item.RunID = fmt.Sprintf("%.8x", sha256.Sum256(name.AppendJSON(nil)))
	}
	if err == nil {
		created := asked.run.CreatedAt.Format(isoTime)
		c.JSON(http.StatusOK, gin.H{
			"id": item.ID, "datasetRunId": item.RunID, "datasetRunName": asked.run.Name, "datasetItemId": item.ItemID,
			"traceId": item.TraceID, "observationId": item.ObservationID, "createdAt": created, "updatedAt": created,
		})
	}
	return err
}

func (s *Server) storeRunItem(ctx context.Context, c *call, item *row.RunItem, asked runItemRequest) error {
	if item.TraceID == "" {
		bound := clickhouse.Parameters{}
		found, err := clickhouse.Select[row.RunItem](bound.Attach(ctx), s.ClickHouse, fmt.Sprintf(`
			SELECT trace_id FROM (SELECT trace_id, event_ts FROM observations WHERE project_id = %[1]s AND id = %[2]s
				UNION ALL SELECT trace_id, event_ts FROM events_core WHERE project_id = %[1]s AND span_id = %[2]s)
			ORDER BY event_ts DESC LIMIT 1`, bound.Text(item.ProjectID), bound.Text(*item.ObservationID)))
		if err != nil || len(found) == 0 {
			return cmp.Or[error](err, refuse(http.StatusNotFound, "The project has no observation with this id yet. Give its traceId too."))
		}
		item.TraceID = found[0].TraceID
	}
	if err := s.maskRunItem(c, item, &asked); err != nil {
		return err
	}
	// Postgres holds no NUL. The first pair keeps an escaped backslash from being taken for the start of one.
	asked.run.Metadata = strings.NewReplacer(`\\`, `\\`, `\u0000`, `\ufffd`).Replace(asked.metadata.JSON())
	if err := postgres.JoinRun(ctx, s.Postgres, item, asked.run); err != nil {
		return err
	}
	payload, err := entity.RunItemPayload(item)
	if err != nil {
		return err
	}
	sub := s.newSubmission(c)
	sub.object.Add(sub.point(avro.KindRunItems, item.TraceID, 1, false), payload)
	sub.kept = 1
	return s.submit(c, sub, "batch")
}

type runItemRequest struct {
	itemID, traceID string
	observationID   *string
	version         *time.Time
	run             postgres.Run
	// metadata is the run's, as an object.
	metadata jsonv.Value
}

func readRunItem(body jsonv.Value) (r runItemRequest, _ error) {
	const maxIDBytes = 800
	var issues []batch.Issue
	wrong := func(key, problem string) {
		issues = append(issues, batch.Issue{Code: "custom", Path: []string{key}, Message: key + " " + problem})
	}
	text := func(key string, most int) *string {
		value := body.Get(key)
		if value.IsSet() && (value.Kind() != jsonv.String || len(value.Str()) > most || strings.Contains(value.Str(), "\x00")) {
			wrong(key, fmt.Sprintf("must be a string of at most %d bytes, without NUL", most))
		}
		if value.Str() == "" {
			return nil
		}
		return new(value.Str())
	}
	moment := func(key string) *time.Time {
		if !body.Get(key).IsSet() {
			return nil
		}
		at, err := isotime.Parse(body.Get(key).Str(), new(row.Adjustments))
		if err != nil {
			wrong(key, "is "+err.Error())
		}
		return new(at.Std())
	}
	known := strings.Fields("runName runDescription datasetItemId datasetVersion traceId observationId metadata createdAt")
	if slices.ContainsFunc(body.Members(), func(m jsonv.Member) bool { return !slices.Contains(known, m.Key) }) {
		wrong("body", "may have only "+strings.Join(known, ", "))
	}
	name, itemID, traceID := text("runName", maxIDBytes), text("datasetItemId", maxIDBytes), text("traceId", maxIDBytes)
	r.observationID, r.version = text("observationId", maxIDBytes), moment("datasetVersion")
	r.run = postgres.Run{Description: text("runDescription", 1<<20), CreatedAt: *cmp.Or(moment("createdAt"), new(now()))}
	if name == nil || itemID == nil || cmp.Or(traceID, r.observationID) == nil {
		wrong("body", "needs runName, datasetItemId, and traceId or observationId")
	}
	if len(issues) > 0 {
		return r, &batch.Invalid{Issues: issues}
	}
	r.run.Name, r.itemID, r.traceID = *name, *itemID, *cmp.Or(traceID, new(""))

	if r.metadata = body.Get("metadata"); !r.metadata.IsSet() {
		r.metadata = jsonv.NewObject()
	} else if r.metadata.Kind() != jsonv.Object {
		r.metadata = jsonv.NewObject(jsonv.Member{Key: "metadata", Value: r.metadata})
	}
	if r.version != nil {
		r.metadata = r.metadata.With("dataset_version", jsonv.NewString(r.version.Format(isoTime)))
	}
	return r, nil
}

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
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// datasetStore holds datasets and their runs, which are Langfuse's.
type datasetStore interface {
	// FindItem returns a dataset's item as it was at a time, or as it is if that is nil, or postgres.ErrNoItem.
	FindItem(ctx context.Context, projectID, id string, at *time.Time) (*row.RunItem, error)
	// JoinRun creates or updates the run, and fills in the item's fields that describe the run.
	JoinRun(ctx context.Context, item *row.RunItem, run postgres.Run) error
}

// postRunItem ties a trace to an item of a dataset in a run.
func (in *ingestion) postRunItem(c *call) error {
	if in.datasets == nil {
		return refuse(http.StatusNotFound,
			"Datasets are kept by Langfuse, and this installation does not run beside one.")
	}
	body, err := c.readJSON()
	if err != nil {
		return err
	}
	request, err := parseRunItem(body)
	if err != nil {
		return badRequest(err)
	}
	in.setCallbackDeadline(c, 0)
	ctx, cancel := context.WithTimeout(c.ctx, storeTimeout)
	defer cancel()
	item, err := in.datasets.FindItem(ctx, c.project.ID, request.itemID, request.version)
	if errors.Is(err, postgres.ErrNoItem) {
		return refuse(http.StatusNotFound, "The project has no active dataset item with this id.")
	}
	if err != nil {
		return err
	}
	item.ID = uuid.NewString()
	item.TraceID = request.traceID
	item.ObservationID = request.observationID
	item.CreatedAt = row.TimeOf(request.run.CreatedAt)
	if !in.writes.Batch().Legacy {
		// Nothing is stored in this mode. The SDK puts the experiment on its spans, under the id that it gets here.
		item.RunID = experimentID(item, request.run.Name)
	} else if err := in.storeRunItem(ctx, c, item, request); err != nil {
		return err
	}
	created := request.run.CreatedAt.Format(isoTime)
	c.JSON(http.StatusOK, gin.H{
		"id":             item.ID,
		"datasetRunId":   item.RunID,
		"datasetRunName": request.run.Name,
		"datasetItemId":  item.ItemID,
		"traceId":        item.TraceID,
		"observationId":  item.ObservationID,
		"createdAt":      created,
		"updatedAt":      created,
	})
	return nil
}

// experimentID is the id that Langfuse derives from a run's name.
func experimentID(item *row.RunItem, runName string) string {
	name := jsonv.NewArray(
		jsonv.NewString("langfuse-experiment-v1"),
		jsonv.NewString(item.ProjectID),
		jsonv.NewString(item.DatasetID),
		jsonv.NewString(runName),
	)
	return fmt.Sprintf("%.8x", sha256.Sum256(name.AppendJSON(nil)))
}

// withoutNUL makes JSON fit for Postgres. The first pair keeps an escaped backslash from starting a NUL.
var withoutNUL = strings.NewReplacer(`\\`, `\\`, `\u0000`, `\ufffd`)

// storeRunItem masks, stores and produces a run item. Run items have no media, and sampling keeps them all.
func (in *ingestion) storeRunItem(ctx context.Context, c *call, item *row.RunItem, request runItemRequest) (err error) {
	if item.TraceID == "" {
		item.TraceID, err = in.tables.TraceOf(ctx, item.ProjectID, *item.ObservationID)
		if err != nil {
			return err
		}
	}
	if item.TraceID == "" {
		return refuse(http.StatusNotFound, "The project has no observation with this id yet. Give its traceId too.")
	}
	if err := in.maskRunItem(c, item, &request); err != nil {
		return err
	}
	request.run.Metadata = withoutNUL.Replace(request.metadata.JSON())
	if err := in.datasets.JoinRun(ctx, item, request.run); err != nil {
		return err
	}
	payload, err := entity.RunItemPayload(item)
	if err != nil {
		return err
	}
	sub := in.newSubmission(c, batchAPI)
	sub.object.Add(sub.addPointer(avro.KindRunItems, item.TraceID, 1, false), payload)
	sub.kept = 1
	return in.submit(c, sub)
}

type runItemRequest struct {
	itemID, traceID string
	observationID   *string
	version         *time.Time
	run             postgres.Run
	// metadata is the run's, as an object.
	metadata jsonv.Value
}

var runItemFields = []string{
	"runName", "runDescription", "datasetItemId", "datasetVersion", "traceId", "observationId", "metadata", "createdAt",
}

func parseRunItem(body jsonv.Value) (runItemRequest, error) {
	const maxIDBytes = 800
	fields := fieldReader{body: body}
	isUnknown := func(member jsonv.Member) bool { return !slices.Contains(runItemFields, member.Key) }
	if slices.ContainsFunc(body.Members(), isUnknown) {
		fields.note("body", "may have only "+strings.Join(runItemFields, ", "))
	}
	var request runItemRequest
	request.run.Name = fields.text("runName", maxIDBytes)
	request.itemID = fields.text("datasetItemId", maxIDBytes)
	request.traceID = fields.text("traceId", maxIDBytes)
	request.observationID = nilIfEmpty(fields.text("observationId", maxIDBytes))
	request.version = fields.time("datasetVersion")
	request.run.Description = nilIfEmpty(fields.text("runDescription", maxJSONBytes))
	request.run.CreatedAt = *cmp.Or(fields.time("createdAt"), new(now()))
	if request.run.Name == "" || request.itemID == "" || (request.traceID == "" && request.observationID == nil) {
		fields.note("body", "needs runName, datasetItemId, and traceId or observationId")
	}
	if len(fields.issues) > 0 {
		return request, &batch.Invalid{Issues: fields.issues}
	}

	request.metadata = body.Get("metadata")
	if !request.metadata.IsSet() {
		request.metadata = jsonv.NewObject()
	} else if request.metadata.Kind() != jsonv.Object {
		request.metadata = jsonv.NewObject().With("metadata", request.metadata)
	}
	if request.version != nil {
		request.metadata = request.metadata.With("dataset_version", jsonv.NewString(request.version.Format(isoTime)))
	}
	return request, nil
}

// fieldReader reads the optional fields of a body, and notes what is wrong with them.
type fieldReader struct {
	body   jsonv.Value
	issues []batch.Issue
}

func (r *fieldReader) note(key, problem string) {
	r.issues = append(r.issues, batch.Issue{Code: "custom", Path: []string{key}, Message: key + " " + problem})
}

func (r *fieldReader) text(key string, maxBytes int) string {
	value := r.body.Get(key)
	text := value.Str()
	if value.IsSet() && (value.Kind() != jsonv.String || len(text) > maxBytes || strings.Contains(text, "\x00")) {
		r.note(key, fmt.Sprintf("must be a string of at most %d bytes, without NUL", maxBytes))
	}
	return text
}

func (r *fieldReader) time(key string) *time.Time {
	if !r.body.Get(key).IsSet() {
		return nil
	}
	at, err := isotime.Parse(r.body.Get(key).Str(), new(row.Adjustments))
	if err != nil {
		r.note(key, "is "+err.Error())
	}
	return new(at.Std())
}

func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

// maxDeletedTraces is Langfuse's limit on one request.
const maxDeletedTraces = 1000

// deletions serves the routes that delete, and the one that tells how far a deletion has come.
type deletions struct {
	service deleter
	journal deletionJournal
	log     *slog.Logger
}

// deleter takes requests to delete. Each method returns the request's id once the request is durable, or
// deletion.ErrInvalid.
type deleter interface {
	DeleteTraces(ctx context.Context, projectID string, ids ...string) (string, error)
	DeleteScores(ctx context.Context, projectID string, ids ...string) (string, error)
	DeleteUsers(ctx context.Context, projectID string, ids ...string) (string, error)
}

type deletionJournal interface {
	// Find returns one of a project's requests, or deletion.ErrNotFound.
	Find(ctx context.Context, projectID, id string) (*deletion.Request, error)
}

func (d deletions) deleteTrace(c *call) error {
	return d.submit(c, d.service.DeleteTraces, http.StatusOK, "Trace deleted successfully", c.pathID())
}

func (d deletions) deleteScore(c *call) error {
	return d.submit(c, d.service.DeleteScores, http.StatusAccepted, "Score deletion queued successfully", c.pathID())
}

func (d deletions) deleteUser(c *call) error {
	const message = "Deletion of the user's traces queued successfully"
	return d.submit(c, d.service.DeleteUsers, http.StatusAccepted, message, c.pathID())
}

func (d deletions) deleteTraces(c *call) error {
	body, err := c.readJSON()
	if err != nil {
		return err
	}
	var ids []string
	for _, id := range body.Get("traceIds").Items() {
		ids = append(ids, id.Str())
	}
	// Another key might be meant to narrow the deletion, so it must not be ignored.
	if len(body.Members()) != 1 || len(ids) == 0 || len(ids) > maxDeletedTraces || slices.Contains(ids, "") {
		return invalidField("traceIds",
			fmt.Sprintf("the body must have only traceIds, an array of 1 to %d ids", maxDeletedTraces))
	}
	return d.submit(c, d.service.DeleteTraces, http.StatusOK, "Traces deleted successfully", ids...)
}

// deleteFunc is a method of deleter.
type deleteFunc func(ctx context.Context, projectID string, ids ...string) (string, error)

func (d deletions) submit(c *call, deleteIDs deleteFunc, status int, message string, ids ...string) error {
	ctx, cancel := context.WithTimeout(c.ctx, storeTimeout)
	defer cancel()
	requestID, err := deleteIDs(ctx, c.project.ID, ids...)
	if errors.Is(err, deletion.ErrInvalid) {
		return badRequest(err)
	}
	if err != nil {
		return err
	}
	d.log.Info("accepted a deletion",
		"id", requestID, "route", c.FullPath(), "project", c.project.ID, "key", c.APIKey, "ids", len(ids))
	c.JSON(status, gin.H{"message": message, "deletionId": requestID})
	return nil
}

func (d deletions) status(c *call) error {
	ctx, cancel := context.WithTimeout(c.ctx, storeTimeout)
	defer cancel()
	request, err := d.journal.Find(ctx, c.project.ID, c.pathID())
	if errors.Is(err, deletion.ErrNotFound) {
		return refuse(http.StatusNotFound, "This project has no deletion with that id.")
	}
	if err != nil {
		return err
	}
	status := request.Status()
	// The error is for operators: it may name their servers.
	status.Error = ""
	c.JSON(http.StatusOK, status)
	return nil
}

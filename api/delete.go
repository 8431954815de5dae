package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

// maxDeletedTraces is Langfuse's limit on one request.
const maxDeletedTraces = 1000

// deleteFunc submits a request to delete, and returns its id.
type deleteFunc func(ctx context.Context, projectID string, ids ...string) (string, error)

// deleteRoutes are served by the roles api and query alike, because they share their paths with routes of both.
func (s *Server) deleteRoutes(public *gin.RouterGroup) {
	byID := func(submit deleteFunc, status int, message string) gin.HandlerFunc {
		return s.route(secretKey, replyJSON, func(c *call) error {
			return s.submitDeletion(c, submit, []string{c.id()}, status, message)
		})
	}
	public.DELETE("/traces/:id", byID(s.Deletions.DeleteTraces, http.StatusOK, "Trace deleted successfully"))
	public.DELETE("/scores/:id", byID(s.Deletions.DeleteScores, http.StatusAccepted, "Score deletion queued successfully"))
	public.DELETE("/users/:id/traces", byID(s.Deletions.DeleteUsers, http.StatusAccepted, "Deletion of the user's traces queued successfully"))
	public.DELETE("/traces", s.route(secretKey, replyJSON, s.deleteTraces))
	public.GET("/deletions/:id", s.route(secretKey, replyJSON, s.getDeletion))
}

func (s *Server) deleteTraces(c *call) error {
	body, err := s.readJSON(c)
	if err != nil {
		return err
	}
	var ids []string
	for _, id := range body.Get("traceIds").Items() {
		ids = append(ids, id.Str())
	}
	// Another key might be meant to narrow the deletion.
	if len(body.Members()) != 1 || len(ids) == 0 || len(ids) > maxDeletedTraces || slices.Contains(ids, "") {
		return badRequest(&batch.Invalid{Issues: []batch.Issue{{Code: "custom", Path: []string{"traceIds"},
			Message: fmt.Sprintf("the body must have only traceIds, an array of 1 to %d ids", maxDeletedTraces)}}})
	}
	return s.submitDeletion(c, s.Deletions.DeleteTraces, ids, http.StatusOK, "Traces deleted successfully")
}

func (s *Server) submitDeletion(c *call, submit deleteFunc, ids []string, status int, message string) error {
	ctx, cancel := context.WithTimeout(c.Request.Context(), storeTimeout)
	defer cancel()
	id, err := submit(ctx, c.project.ID, ids...)
	if errors.Is(err, deletion.ErrInvalid) {
		return badRequest(err)
	}
	if err != nil {
		return err
	}
	s.Log.Info("accepted a deletion",
		"id", id, "route", c.FullPath(), "project", c.project.ID, "key", c.APIKey, "ids", len(ids))
	c.JSON(status, gin.H{"message": message, "deletionId": id})
	return nil
}

func (s *Server) getDeletion(c *call) error {
	ctx, cancel := context.WithTimeout(c.Request.Context(), storeTimeout)
	defer cancel()
	request, err := s.Deletions.Journal().Find(ctx, c.project.ID, c.id())
	if errors.Is(err, deletion.ErrNotFound) {
		return refuse(http.StatusNotFound, "This project has no deletion with that id.")
	}
	if err != nil {
		return err
	}
	status := request.Status()
	status.Error = ""
	c.JSON(http.StatusOK, status)
	return nil
}

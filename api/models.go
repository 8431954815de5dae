package api

import (
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// maxOwn bounds a project's models, and its score configs: every process keeps all of them in memory.
const maxOwn = 2000

var errNoModel = refuse(http.StatusNotFound, "No model with this id found.")

func (s *Server) listModels(c *call) error {
	if err := s.Catalog.SyncProjects(); err != nil {
		return err
	}
	return replyPage(c, s.Catalog.Prices().Models(c.project.ID), pricing.Model.API)
}

func (s *Server) getModel(c *call) error {
	if err := s.Catalog.SyncProjects(); err != nil {
		return err
	}
	model, found := s.Catalog.Prices().Model(c.project.ID, c.Param("id"))
	if !found {
		return errNoModel
	}
	c.JSON(http.StatusOK, model.API())
	return nil
}

func (s *Server) createModel(c *call) error {
	body, err := s.readJSON(c)
	if err != nil {
		return err
	}
	model, err := pricing.Create(body, c.project.ID, catalog.NewID(), now())
	if err != nil {
		return badRequest(err)
	}
	if err := s.Catalog.SyncProjects(); err != nil {
		return err
	}
	if err := s.Catalog.Prices().CheckName(model); err != nil {
		return badRequest(err)
	}
	if len(s.Catalog.Models.Where(func(m pricing.Model) bool { return m.ProjectID == c.project.ID })) >= maxOwn {
		return refuse(http.StatusBadRequest, "The project has reached the limit of %d models.", maxOwn)
	}
	if err := s.allowWrite(c, model); err != nil {
		return err
	}
	if err := s.Catalog.Models.Put(c.Request.Context(), model.ID, model); err != nil {
		return err
	}
	c.JSON(http.StatusOK, model.API())
	return nil
}

func (s *Server) deleteModel(c *call) error {
	model, found, err := find(s, s.Catalog.Models, c.Param("id"))
	if err != nil {
		return err
	}
	if !found || model.ProjectID != c.project.ID {
		return refuse(http.StatusNotFound, "The project has no model with this id. A built-in model can be overridden but not deleted.")
	}
	if err := s.Catalog.Models.Delete(c.Request.Context(), model.ID); err != nil {
		return err
	}
	c.JSON(http.StatusOK, gin.H{"message": "Model successfully deleted"})
	return nil
}

// now is the time as replies give it.
func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

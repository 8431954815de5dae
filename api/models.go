package api

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// models serves a project's own prices.
type models struct {
	catalog priceCatalog
	table   table[pricing.Model]
	limiter *writeLimiter
}

type priceCatalog interface {
	syncer
	// Prices returns the built-in models together with those of the projects.
	Prices() *pricing.Book
}

func (m models) list(c *call) error {
	if err := m.catalog.SyncProjects(); err != nil {
		return err
	}
	return replyPage(c, m.catalog.Prices().Models(c.project.ID), pricing.Model.API)
}

func (m models) get(c *call) error {
	if err := m.catalog.SyncProjects(); err != nil {
		return err
	}
	model, found := m.catalog.Prices().Model(c.project.ID, c.Param("id"))
	if !found {
		return refuse(http.StatusNotFound, "No model with this id found.")
	}
	c.JSON(http.StatusOK, model.API())
	return nil
}

func (m models) create(c *call) error {
	body, err := c.readJSON()
	if err != nil {
		return err
	}
	model, err := pricing.Create(body, c.project.ID, catalog.NewID(), now())
	if err != nil {
		return badRequest(err)
	}
	if err := m.catalog.SyncProjects(); err != nil {
		return err
	}
	if err := m.catalog.Prices().CheckName(model); err != nil {
		return badRequest(err)
	}
	existing := m.table.Where(func(other pricing.Model) bool { return other.ProjectID == c.project.ID })
	if len(existing) >= maxCatalogItems {
		return refuse(http.StatusBadRequest, "The project has reached the limit of %d models.", maxCatalogItems)
	}
	if err := m.limiter.allow(c.project.ID, model); err != nil {
		return err
	}
	if err := m.table.Put(c.ctx, model.ID, model); err != nil {
		return err
	}
	c.JSON(http.StatusOK, model.API())
	return nil
}

func (m models) delete(c *call) error {
	model, found, err := find(m.catalog, m.table, c.Param("id"))
	if err != nil {
		return err
	}
	if !found || model.ProjectID != c.project.ID {
		return refuse(http.StatusNotFound,
			"The project has no model with this id. A built-in model can be overridden but not deleted.")
	}
	if err := m.table.Delete(c.ctx, model.ID); err != nil {
		return err
	}
	c.JSON(http.StatusOK, gin.H{"message": "Model successfully deleted"})
	return nil
}

package api

import (
	"net/http"
	"slices"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

// scoreConfigs serves the configs against which a project's scores are validated.
type scoreConfigs struct {
	catalog syncer
	table   table[scoreconfig.Config]
	limiter *writeLimiter
}

// ofProject returns the caller's configs.
func (s scoreConfigs) ofProject(c *call) ([]scoreconfig.Config, error) {
	if err := s.catalog.SyncProjects(); err != nil {
		return nil, err
	}
	return s.table.Where(func(config scoreconfig.Config) bool { return config.ProjectID == c.project.ID }), nil
}

// inPath returns the config that the request's path names.
func (s scoreConfigs) inPath(c *call) (scoreconfig.Config, error) {
	if err := s.catalog.SyncProjects(); err != nil {
		return scoreconfig.Config{}, err
	}
	config, found := s.table.Get(c.Param("id"))
	if !found || config.ProjectID != c.project.ID {
		return scoreconfig.Config{}, refuse(http.StatusNotFound, "No score config with this id found.")
	}
	return config, nil
}

func (s scoreConfigs) save(c *call, config scoreconfig.Config) error {
	if err := s.limiter.allow(c.project.ID, config); err != nil {
		return err
	}
	if err := s.table.Put(c.ctx, config.ID, config); err != nil {
		return err
	}
	c.JSON(http.StatusOK, config)
	return nil
}

func (s scoreConfigs) list(c *call) error {
	configs, err := s.ofProject(c)
	if err != nil {
		return err
	}
	slices.SortStableFunc(configs, func(a, b scoreconfig.Config) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return replyPage(c, configs, func(config scoreconfig.Config) any { return config })
}

func (s scoreConfigs) get(c *call) error {
	config, err := s.inPath(c)
	if err != nil {
		return err
	}
	c.JSON(http.StatusOK, config)
	return nil
}

func (s scoreConfigs) create(c *call) error {
	body, err := c.readJSON()
	if err != nil {
		return err
	}
	config, err := scoreconfig.Create(body, c.project.ID, catalog.NewID(), now())
	if err != nil {
		return badRequest(err)
	}
	existing, err := s.ofProject(c)
	if err != nil {
		return err
	}
	if len(existing) >= maxCatalogItems {
		return refuse(http.StatusBadRequest, "The project has reached the limit of %d score configs.", maxCatalogItems)
	}
	return s.save(c, config)
}

func (s scoreConfigs) update(c *call) error {
	body, err := c.readJSON()
	if err != nil {
		return err
	}
	config, err := s.inPath(c)
	if err != nil {
		return err
	}
	config, err = scoreconfig.Update(config, body, now())
	if err != nil {
		return badRequest(err)
	}
	return s.save(c, config)
}

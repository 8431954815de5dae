package api

import (
	"net/http"
	"slices"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

func (s *Server) scoreConfigs(c *call) ([]scoreconfig.Config, error) {
	err := s.Catalog.SyncProjects()
	return s.Catalog.ScoreConfigs.Where(func(config scoreconfig.Config) bool { return config.ProjectID == c.project.ID }), err
}

func (s *Server) scoreConfig(c *call) (scoreconfig.Config, error) {
	err := s.Catalog.SyncProjects()
	config, found := s.Catalog.ScoreConfigs.Get(c.Param("id"))
	if err == nil && (!found || config.ProjectID != c.project.ID) {
		err = refuse(http.StatusNotFound, "No score config with this id found.")
	}
	return config, err
}

func (s *Server) saveScoreConfig(c *call, config scoreconfig.Config) error {
	if err := s.allowWrite(c, config); err != nil {
		return err
	}
	err := s.Catalog.ScoreConfigs.Put(c.Request.Context(), config.ID, config)
	if err == nil {
		c.JSON(http.StatusOK, config)
	}
	return err
}

func (s *Server) listScoreConfigs(c *call) error {
	configs, err := s.scoreConfigs(c)
	if err != nil {
		return err
	}
	slices.SortStableFunc(configs, func(a, b scoreconfig.Config) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return replyPage(c, configs, func(config scoreconfig.Config) any { return config })
}

func (s *Server) getScoreConfig(c *call) error {
	config, err := s.scoreConfig(c)
	if err == nil {
		c.JSON(http.StatusOK, config)
	}
	return err
}

func (s *Server) createScoreConfig(c *call) error {
	body, err := s.readJSON(c)
	if err != nil {
		return err
	}
	config, err := scoreconfig.Create(body, c.project.ID, catalog.NewID(), now())
	if err != nil {
		return badRequest(err)
	}
	existing, err := s.scoreConfigs(c)
	if err != nil {
		return err
	}
	if len(existing) >= maxOwn {
		return refuse(http.StatusBadRequest, "The project has reached the limit of %d score configs.", maxOwn)
	}
	return s.saveScoreConfig(c, config)
}

func (s *Server) updateScoreConfig(c *call) error {
	body, err := s.readJSON(c)
	if err != nil {
		return err
	}
	config, err := s.scoreConfig(c)
	if err != nil {
		return err
	}
	if config, err = scoreconfig.Update(config, body, now()); err != nil {
		return badRequest(err)
	}
	return s.saveScoreConfig(c, config)
}

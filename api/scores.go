package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/batch"
	"github.com/tracefold/tracefold/internal/entity"
	"github.com/tracefold/tracefold/internal/lookup"
	"github.com/tracefold/tracefold/internal/row"
	"github.com/tracefold/tracefold/internal/scoreconfig"
)

const (
	protectionTimeout = 500 * time.Millisecond
	// protectionLookups bounds the queries that holders of a public key, which is anyone, can have running.
	protectionLookups = 4
)

var errProtected = errors.New("a public key alone cannot change a score that a secret key wrote")

func (s *Server) postScore(c *call) error {
	body, err := s.readJSON(c)
	if err != nil {
		return err
	}
	event, err := batch.ScoreEvent(body, uuid.NewString(), uuid.NewString(), row.TimeOf(time.Now()))
	if err != nil {
		return badRequest(err)
	}
	var unavailable error
	accepted, err := batch.Accept(event, s.rules(c, &unavailable))
	if err == nil && s.protectedScores(c, []batch.Accepted{accepted})[accepted.EntityID] {
		err = errProtected
	}
	switch {
	case unavailable != nil:
		return unavailable
	case errors.Is(err, batch.ErrScope) || errors.Is(err, errProtected):
		return refuse(http.StatusForbidden, "%v", err)
	case err != nil:
		return badRequest(err)
	}
	if err := s.store(c, []batch.Accepted{accepted}); err != nil {
		return err
	}
	c.JSON(http.StatusOK, gin.H{"id": accepted.EntityID})
	return nil
}

// rules says what the caller may send. A request that names a score config sees the catalog as it stands, since the
// config may have been made or archived through another process. If that fails, unavailable is set.
func (s *Server) rules(c *call, unavailable *error) batch.Rules {
	synced := false
	return batch.Rules{PublicOnly: c.publicOnly, ScoreConfig: func(id string) (scoreconfig.Config, bool) {
		if !synced {
			synced, *unavailable = true, s.syncCatalog()
		}
		config, found := s.Catalog.ScoreConfigs.Get(id)
		return config, found && config.ProjectID == c.project.ID
	}}
}

// protectedScores returns the ids of the scores that the caller is known not to be allowed to change, so that it can
// be told. The merge is what protects them, and it does so also where this finds nothing or cannot look.
func (s *Server) protectedScores(c *call, scores []batch.Accepted) map[string]bool {
	if !c.publicOnly {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Request.Context(), protectionTimeout)
	defer cancel()
	select {
	case s.lookups <- struct{}{}:
		defer func() { <-s.lookups }()
	case <-ctx.Done():
		return nil
	}
	keys := make([]entity.Key, len(scores))
	for i, score := range scores {
		keys[i] = entity.Key{ProjectID: c.project.ID, Kind: avro.KindScore, ID: score.EntityID}
	}
	summaries, _ := lookup.Summaries(ctx, s.ClickHouse, keys)
	protected := map[string]bool{}
	for _, key := range keys {
		for _, summary := range summaries[key] {
			var score entity.MergedSummary
			protected[key.ID] = entity.MergedSummaries.Decode(summary.Data, &score) == nil && score.Protected
		}
	}
	return protected
}

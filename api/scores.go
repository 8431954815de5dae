package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

const (
	protectionTimeout = 500 * time.Millisecond
	// protectionLookups bounds the queries that holders of a public key, which is anyone, can have running.
	protectionLookups = 4
)

var errProtected = errors.New("a public key alone cannot change a score that a secret key wrote")

// postScores takes one score, or an array of them as the current SDKs send.
func (s *Server) postScores(c *call) error {
	body, err := s.readBody(c)
	if err != nil {
		return err
	}
	defer s.limitMasking(c, len(body))()
	var request jsonv.Value
	var accepted []batch.Accepted
	var refused []error
	if err := s.decoding(c, func() (err error) {
		if request, err = s.parseJSON(body); err != nil {
			return err
		}
		bodies := []jsonv.Value{request}
		if request.Kind() == jsonv.Array {
			bodies = request.Items()
		}
		accepted, refused, err = s.acceptScores(c, bodies)
		return err
	}); err != nil {
		return err
	}
	if accepted, err = s.maskEvents(c, accepted, func(score batch.Accepted, why error) {
		refused = append(refused, fmt.Errorf("score %q: %w", score.EntityID, why))
	}); err != nil {
		return err
	}
	accepted = s.dropProtected(c, accepted, func(batch.Accepted) { refused = append(refused, errProtected) })
	if err := s.store(c, accepted); err != nil {
		return err
	}
	s.events.WithLabelValues("batch", "refused").Add(float64(len(refused)))

	switch many := request.Kind() == jsonv.Array; {
	case many && len(refused) == 0:
		c.JSON(http.StatusAccepted, gin.H{"message": "Accepted"})
	case many:
		reasons := make([]gin.H, len(refused))
		for i, err := range refused {
			reasons[i] = gin.H{"message": err.Error()}
		}
		c.JSON(http.StatusMultiStatus, gin.H{"accepted": len(accepted), "rejected": len(refused), "errors": reasons})
	case len(refused) == 0:
		c.JSON(http.StatusOK, gin.H{"id": accepted[0].EntityID})
	case errors.Is(refused[0], batch.ErrScope) || errors.Is(refused[0], errProtected):
		return refuse(http.StatusForbidden, "%v", refused[0])
	default:
		return badRequest(refused[0])
	}
	return nil
}

func (s *Server) acceptScores(c *call, bodies []jsonv.Value) (accepted []batch.Accepted, refused []error, unavailable error) {
	if len(bodies) > maxBatchEvents {
		return nil, nil, errTooManyEvents
	}
	rules, now := s.rules(c, &unavailable), row.TimeOf(time.Now())
	for i, body := range bodies {
		var score batch.Accepted
		event, err := batch.ScoreEvent(body, uuid.NewString(), uuid.NewString(), now)
		if err == nil {
			score, err = batch.Accept(event, rules)
		}
		if err == nil {
			accepted = append(accepted, score)
		} else {
			refused = append(refused, fmt.Errorf("score %d: %w", i+1, err))
		}
	}
	return accepted, refused, unavailable
}

// rules says what the caller may send. A request that names a score config sees the catalog as it stands, since the
// config may have been made or archived through another process. If that fails, unavailable is set.
func (s *Server) rules(c *call, unavailable *error) batch.Rules {
	synced, stale := false, error(nil)
	return batch.Rules{PublicOnly: c.publicOnly, Now: row.TimeOf(time.Now()), ScoreConfig: func(id string) (scoreconfig.Config, bool) {
		if !synced {
			synced, stale = true, s.Catalog.SyncProjects()
		}
		config, found := s.Catalog.ScoreConfigs.Get(id)
		// While Langfuse's Postgres is away, a config that is known serves as a known key does.
		if stale != nil && (!found || !s.Catalog.Attached()) {
			*unavailable = stale
		}
		return config, found && config.ProjectID == c.project.ID
	}}
}

// dropProtected returns the events without those that protectedScores names, and reports each of those.
func (s *Server) dropProtected(c *call, events []batch.Accepted, dropped func(batch.Accepted)) []batch.Accepted {
	protected := s.protectedScores(c, events)
	return slices.DeleteFunc(events, func(event batch.Accepted) bool {
		if protected[event.EntityID] {
			dropped(event)
		}
		return protected[event.EntityID]
	})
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
	summaries, _ := state.Summaries(ctx, s.ClickHouse, keys)
	protected := map[string]bool{}
	for _, key := range keys {
		for _, summary := range summaries[key] {
			var score entity.MergedSummary
			protected[key.ID] = entity.MergedSummaries.Decode(summary.Data, &score) == nil && score.Protected
		}
	}
	return protected
}

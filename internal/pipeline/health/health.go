// Package health answers the health and readiness probes, on the public port and on the admin port alike.
package health

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// DefaultStuckAfter is Langfuse's threshold.
const DefaultStuckAfter = 15 * time.Minute

const (
	// A probe that asks for no check must be answered quickly, also while Kafka is unavailable.
	plainWait   = 400 * time.Millisecond
	checkedWait = 5 * time.Second
)

// Checker serves the probes.
type Checker struct {
	Version    string
	Lag        *Meter
	ClickHouse *clickhouse.Client
	// StuckAfter is the age of the oldest waiting event at which the pipeline counts as stuck.
	StuckAfter time.Duration

	draining atomic.Bool
	// queries lets concurrent probes, which need no key, share one query.
	queries singleflight.Group
	// damage holds the latest damageCount.
	damage atomic.Value
}

type report struct {
	Status  string `json:"status"`
	Version string `json:"version"`
	// The ages are null when Kafka cannot tell them.
	Unstored     *float64 `json:"oldestUnstoredEventSeconds"`
	Unpropagated *float64 `json:"oldestUnpropagatedEventSeconds"`
	DamagedParts int      `json:"damagedParts,omitempty"`
}

// Drain makes the process report that it is not ready.
func (c *Checker) Drain() { c.draining.Store(true) }

// Ready fails once the process is shutting down.
func (c *Checker) Ready(w http.ResponseWriter, _ *http.Request) {
	if c.draining.Load() {
		reply(w, http.StatusInternalServerError, map[string]string{"status": "Shutting down", "version": c.Version})
		return
	}
	reply(w, http.StatusOK, map[string]string{"status": "OK", "version": c.Version})
}

// Health reports how old the waiting events are, and fails only on the checks that the query asks for.
func (c *Checker) Health(w http.ResponseWriter, r *http.Request) {
	isSet := func(name string) bool { return strings.EqualFold(r.URL.Query().Get(name), "true") }
	propagation := isSet("failIfEventPropagationStuck")
	consumption := isSet("failIfQueueConsumptionStuck")
	database := isSet("failIfDatabaseUnavailable")
	recent := isSet("failIfNoRecentEvents")
	damage := isSet("failIfDataDamaged")
	wait := plainWait
	if propagation || consumption || database || damage {
		wait = checkedWait
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()

	answer := report{Version: c.Version}
	lags, err := c.Lag.Lags(ctx)
	// A pointer is committed only when its rows are stored, so the processor's lag covers the writers'.
	unstored := lags[kafka.Processor].Age()
	unpropagated := max(unstored, lags[kafka.Propagation].Age())
	if err == nil {
		answer.Unstored, answer.Unpropagated = seconds(unstored), seconds(unpropagated)
	}
	answer.DamagedParts = c.damagedParts(ctx)
	switch {
	case err != nil && wait == checkedWait:
		answer.Status = "Kafka not available"
	case propagation && unpropagated > c.StuckAfter:
		answer.Status = "Event propagation stuck"
	case consumption && unstored > c.StuckAfter:
		answer.Status = "Queue consumption stuck"
	case database && !c.finds("SELECT toUInt8(1) AS found"):
		answer.Status = "Database not available"
	case damage && answer.DamagedParts > 0:
		answer.Status = "Database has damaged parts"
	case recent && !c.finds(recentEvent):
		answer.Status = "No events within the last 3 minutes"
	default:
		answer.Status = "OK"
		reply(w, http.StatusOK, answer)
		return
	}
	reply(w, http.StatusServiceUnavailable, answer)
}

const recentEvent = `
	(SELECT toUInt8(1) AS found FROM events_core WHERE start_time BETWEEN now() - 180 AND now() + 1 LIMIT 1) UNION ALL
	(SELECT toUInt8(1) AS found FROM observations WHERE start_time BETWEEN now() - 180 AND now() + 1 LIMIT 1)`

// finds reports whether query runs and returns a row.
func (c *Checker) finds(query string) bool {
	found, _, _ := c.queries.Do(query, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), checkedWait)
		defer cancel()
		rows, err := clickhouse.Select[struct {
			Found uint8 `col:"found"`
		}](ctx, c.ClickHouse, query)
		return err == nil && len(rows) > 0, nil
	})
	return found.(bool)
}

func seconds(d time.Duration) *float64 { return new(math.Round(d.Seconds()*10) / 10) }

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

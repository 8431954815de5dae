package unpriced

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

const (
	// longestPeriod is the default retention of raw events, so that a survey covers whatever a replay writes.
	longestPeriod  = 7 * 24 * time.Hour
	shortestPeriod = time.Hour

	// A survey is followed by a pause of pauseFactor times its length, so surveys take 5% of one thread.
	pauseFactor   = 20
	shortestPause = 10 * time.Second
	longestPause  = 10 * time.Minute
)

// ClickHouse's codes for a statement that has gone past its limits.
const (
	codeTimeoutExceeded     = 159
	codeMemoryLimitExceeded = 241
)

// Surveyor is the job that searches the tables for calls without a cost.
type Surveyor struct {
	ClickHouse *clickhouse.Client
	Catalog    *catalog.Catalog
	Log        *slog.Logger
	// Legacy says that the write mode is legacy, in which the events tables are not written.
	Legacy bool

	latest atomic.Pointer[avro.UnpricedSurvey]
}

// Latest returns the last survey, which never changes. It is nil before the first, and unless this process leads.
func (s *Surveyor) Latest() *avro.UnpricedSurvey {
	return s.latest.Load()
}

// Run surveys until ctx ends.
func (s *Surveyor) Run(ctx context.Context) {
	defer s.latest.Store(nil)
	period := longestPeriod
	var tookBefore time.Duration
	pause := time.Second
	for pace.Sleep(ctx, pause) {
		began := time.Now()
		result, err := s.survey(ctx, began.Add(-period))
		took := time.Since(began)
		if ctx.Err() != nil {
			return
		}
		// One slow survey may only have met a busy server, and must not freeze the list for minutes.
		pause = min(max(pauseFactor*min(took, tookBefore), shortestPause), longestPause)
		tookBefore = took
		if err != nil {
			s.Log.Warn("cannot look for unpriced calls, will try again", "error", clickhouse.Redact(err))
			result = s.failed(err)
			if !isTooLarge(clickhouse.Code(err)) {
				pause = shortestPause
			}
		}
		s.latest.Store(result)
		period = nextPeriod(period, took, clickhouse.Code(err))
	}
}

func (s *Surveyor) survey(ctx context.Context, since time.Time) (*avro.UnpricedSurvey, error) {
	// A catalog that has not been read would have no projects, and so no unpriced calls.
	err := s.Catalog.SyncProjects()
	if err != nil {
		return nil, fmt.Errorf("list the projects: %w", err)
	}
	covered := scope{legacy: s.Legacy, since: since}
	covered.models = slices.Concat(s.Catalog.Prices().Models(""), s.Catalog.Models.All())
	for _, project := range s.Catalog.Projects.All() {
		covered.projectIDs = append(covered.projectIDs, project.ID)
	}
	ctx, cancel := context.WithTimeout(ctx, 3*maxQueryTime)
	defer cancel()
	return survey(ctx, s.ClickHouse, covered)
}

// failed returns the last survey with the error of this one.
func (s *Surveyor) failed(err error) *avro.UnpricedSurvey {
	var result avro.UnpricedSurvey
	last := s.latest.Load()
	if last != nil {
		result = *last
	}
	result.Error = fmt.Sprintf("%.500s", clickhouse.Redact(err))
	return &result
}

func isTooLarge(code int) bool {
	return code == codeTimeoutExceeded || code == codeMemoryLimitExceeded
}

// nextPeriod halves the period if it holds more rows than a survey may read, and doubles it once there is room again.
func nextPeriod(period, took time.Duration, code int) time.Duration {
	switch {
	case isTooLarge(code):
		return max(period/2, shortestPeriod)
	case code == 0 && took < maxQueryTime/6:
		return min(period*2, longestPeriod)
	default:
		return period
	}
}

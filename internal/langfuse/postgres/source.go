package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

const (
	// DefaultKeyGrace is how long known keys work while Postgres is unavailable.
	DefaultKeyGrace = time.Hour
	// pollInterval is how long a revoked key may go on working.
	pollInterval = 3 * time.Second
	// readSpacing bounds the load that wrong keys can put on Postgres, and retrySpacing that on one which is failing.
	readSpacing  = 20 * time.Millisecond
	retrySpacing = 500 * time.Millisecond
)

// Config is what a Source works with.
type Config struct {
	Pool *pgxpool.Pool
	// Salt is Langfuse's SALT.
	Salt     string
	KeyGrace time.Duration
	Catalog  *catalog.Catalog
	Log      *slog.Logger
}

// Source keeps a catalog's projects, prices and score configs, and a copy of the keys, as Postgres has them.
// One query tells whether any has changed, and only then is it read again. It is safe for concurrent use.
type Source struct {
	Config
	flights singleflight.Group
	// groups are used only by read, which flights runs once at a time.
	groups []*tableGroup
	last   atomic.Pointer[reading]
	keys   atomic.Pointer[keyring]

	// bcryptSlot lets wrong secrets take one core at most.
	bcryptSlot *semaphore.Weighted
	// proven maps a key's bcrypt hash to the fast hash of the secret that has matched it.
	proven sync.Map
}

// tableGroup is tables that are read together.
type tableGroup struct {
	tables []string
	load   func(context.Context) error
	// fingerprint was taken of the tables just before the last load.
	fingerprint string
}

// reading is an attempt to bring the copy up to date.
type reading struct {
	began, ended time.Time
	err          error
	// current is the start of the last attempt that succeeded.
	current time.Time
}

// Attach makes Postgres the source of the catalog. It reads nothing yet.
func Attach(config Config) *Source {
	s := &Source{Config: config, bcryptSlot: semaphore.NewWeighted(1)}
	s.groups = []*tableGroup{
		{tables: []string{"organizations", "projects", "api_keys"}, load: s.loadAccess},
		{tables: []string{"models", "pricing_tiers", "prices"}, load: s.loadModels},
		{tables: []string{"score_configs"}, load: s.loadScoreConfigs},
	}
	s.last.Store(new(reading))
	s.keys.Store(new(keyring))
	config.Catalog.Attach(s)
	return s
}

// Run keeps the copy current until ctx ends.
func (s *Source) Run(ctx context.Context) {
	_ = s.Sync(ctx) // A failure is logged by read.
	for range pace.Every(ctx, pollInterval) {
		_ = s.Sync(ctx)
	}
}

// Age returns how long ago the copy was last known to be current, which is centuries if it never was.
func (s *Source) Age() time.Duration { return time.Since(s.last.Load().current) }

// Sync returns once the copy has every change that was complete when Sync was called. Concurrent callers share one
// query. While Postgres is failing it returns the last error at once, so that no request waits for it.
func (s *Source) Sync(ctx context.Context) error {
	for called := time.Now(); ; {
		last := s.last.Load()
		if !last.began.Before(called) {
			return last.err
		}
		if last.err != nil {
			if time.Since(last.ended) > retrySpacing {
				s.flights.DoChan("", s.read)
			}
			return last.err
		}
		select {
		case <-s.flights.DoChan("", s.read):
		case <-ctx.Done():
			return fmt.Errorf("read Langfuse's Postgres: %w", ctx.Err())
		}
	}
}

func (s *Source) read() (any, error) {
	last := s.last.Load()
	time.Sleep(time.Until(last.began.Add(readSpacing)))
	this := &reading{began: time.Now(), current: last.current}
	err := s.loadChanged(context.Background())
	if err != nil {
		this.err = fmt.Errorf("read Langfuse's Postgres: %w", err)
	} else {
		this.current = this.began
	}
	if err != nil && last.err == nil {
		s.Log.Warn("cannot read Langfuse's Postgres, will try again", "error", err)
	}
	if err == nil && last.err != nil {
		s.Log.Info("Langfuse's Postgres answers again")
	}
	this.ended = time.Now()
	s.last.Store(this)
	return nil, nil
}

func (s *Source) loadChanged(ctx context.Context) error {
	// Any insert or update gives a row a new xmin, whoever made it and whatever it did to updated_at.
	var sums []string
	for _, group := range s.groups {
		var tables []string
		for _, table := range group.tables {
			tables = append(tables, "(SELECT concat(count(*), ':', sum(xmin::text::bigint)) FROM "+table+")")
		}
		sums = append(sums, "concat_ws(' ', "+strings.Join(tables, ", ")+")")
	}
	query := "SELECT unnest(ARRAY[" + strings.Join(sums, ", ") + "])"
	fingerprints, err := collect[struct{ Text string }](ctx, s.Pool, query)
	if err != nil {
		return err
	}
	for i, group := range s.groups {
		if group.fingerprint != fingerprints[i].Text {
			if err := group.load(ctx); err != nil {
				return fmt.Errorf("load %s: %w", strings.Join(group.tables, ", "), err)
			}
			group.fingerprint = fingerprints[i].Text
		}
	}
	return nil
}

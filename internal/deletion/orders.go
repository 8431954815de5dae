// Package deletion takes orders to delete, and tells every stage what has been deleted. Package purge carries the
// orders out.
//
// An order is a record in Kafka. What it names then gets a marker in ClickHouse, which stays for good. The catalog
// knows only which projects have markers, so no memory grows with them, and no other project pays for a lookup.
package deletion

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/catalog"
	"github.com/tracefold/tracefold/internal/chunk"
	"github.com/tracefold/tracefold/internal/clickhouse"
	"github.com/tracefold/tracefold/internal/kafka"
	"github.com/tracefold/tracefold/internal/row"
)

const (
	// Forever is the Through of what never comes back: a trace, and a whole project.
	Forever = row.MaxTime
	// MaxRetentionDays is a hundred years.
	MaxRetentionDays = 36500
	// MaxIDBytes is far above the longest id that is stored. It leaves room for a user's, which has no limit of its own.
	MaxIDBytes = 16 << 10

	orderBytes = 256 << 10
	day        = 24 * 3600 * 1000 * row.Millisecond
)

// ErrInvalid marks an order that cannot be carried out as it is written.
var ErrInvalid = errors.New("invalid deletion")

// Service is safe for concurrent use. Its parts stay the caller's.
// A call that orders something returns once the order is durable, and may be repeated.
type Service struct {
	Kafka      *kafka.Cluster
	Client     *kgo.Client
	Catalog    *catalog.Catalog
	ClickHouse *clickhouse.Client
}

// DeleteTraces orders traces deleted, with their spans, observations and scores. Their ids are never stored again.
// It does not need ClickHouse: markers that it cannot write at once are written when the order is carried out.
func (s *Service) DeleteTraces(ctx context.Context, projectID string, ids ...string) error {
	var spelled []string
	for _, id := range ids {
		spelled = append(spelled, id)
		// An OTLP id is stored in lower case, however it was sent.
		if _, err := hex.DecodeString(id); err == nil && len(id) == 32 && id != strings.ToLower(id) {
			spelled = append(spelled, strings.ToLower(id))
		}
	}
	traces := order(projectID, avro.KindTrace, spelled, Forever)
	if err := s.Order(ctx, traces); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = s.Mark(ctx, traces)
	return nil
}

// DeleteScores orders scores deleted. A score that is sent afterwards under one of the ids is a new one, and the
// markers are written at once so that it cannot be merged with the old.
func (s *Service) DeleteScores(ctx context.Context, projectID string, ids ...string) error {
	return s.deleteUpToNow(ctx, projectID, avro.KindScore, ids)
}

// DeleteUsers orders all traces deleted that have been sent so far with one of the user ids.
func (s *Service) DeleteUsers(ctx context.Context, projectID string, ids ...string) error {
	return s.deleteUpToNow(ctx, projectID, avro.KindUser, ids)
}

func (s *Service) deleteUpToNow(ctx context.Context, projectID, kind string, ids []string) error {
	through := EndOf(row.TimeOf(time.Now()))
	err := s.orderAndMark(ctx, order(projectID, kind, ids, through))
	time.Sleep(min(time.Until((through + 1).Std()), time.Millisecond))
	return err
}

// EndOf returns the last moment of t's millisecond. Most tables keep no finer time, so a deletion ends only there.
func EndOf(t row.Time) row.Time { return min(t.Floor(row.Millisecond)+row.Millisecond-1, Forever) }

// DeleteProject orders all of a project's data deleted, ends its keys and takes it out of the catalog.
// Beside Langfuse it is refused for a project that Langfuse still has.
func (s *Service) DeleteProject(ctx context.Context, projectID string) error {
	if _, live := s.Catalog.Projects.Get(projectID); live && s.Catalog.Attached() {
		return catalog.ErrLangfuseOwns
	}
	if err := s.Order(ctx, order(projectID, avro.KindProject, []string{""}, Forever)); err != nil {
		return err
	}
	return s.RemoveProject(ctx, projectID)
}

// RemoveProject is the part of a project's deletion that lies in the catalog.
func (s *Service) RemoveProject(ctx context.Context, projectID string) error {
	c := s.Catalog
	if err := c.Sync(ctx); err != nil {
		return err
	}
	if _, deleted := c.Deletions.Projects.Get(projectID); !deleted {
		if err := c.Deletions.Projects.Put(ctx, projectID, time.Now().UTC()); err != nil {
			return err
		}
	}
	// Without its tenant a project is not paused, so the events that were held for it go on and are dropped.
	errs := []error{remove(ctx, c.Tenants, projectID), remove(ctx, c.Deletions.Retention, projectID)}
	for _, key := range c.Keys.All() {
		if key.ProjectID == projectID {
			errs = append(errs, c.Keys.Delete(ctx, key.PublicKey))
		}
	}
	for _, model := range c.Models.All() {
		if model.ProjectID == projectID {
			errs = append(errs, c.Models.Delete(ctx, model.ID))
		}
	}
	for _, config := range c.ScoreConfigs.All() {
		if config.ProjectID == projectID {
			errs = append(errs, c.ScoreConfigs.Delete(ctx, config.ID))
		}
	}
	for _, replay := range c.Replays.All() {
		if replay.ProjectID == projectID {
			errs = append(errs, c.Replays.Delete(ctx, replay.ID))
		}
	}
	errs = append(errs, remove(ctx, c.Projects, projectID))
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, catalog.ErrLangfuseOwns) })...)
}

func remove[T any](ctx context.Context, table *catalog.Table[T], id string) error {
	if _, found := table.Get(id); !found {
		return nil
	}
	return table.Delete(ctx, id)
}

// SetRetention has a project keep its data for so many days, or with 0 for ever. It writes only what is a change.
func (s *Service) SetRetention(ctx context.Context, projectID string, days int) error {
	table := s.Catalog.Deletions.Retention
	switch current, _ := table.Get(projectID); {
	case days < 0 || days > MaxRetentionDays:
		return fmt.Errorf("%w: a retention must be from 1 to %d days", ErrInvalid, MaxRetentionDays)
	case days == current:
		return nil
	case days == 0:
		return table.Delete(ctx, projectID)
	default:
		return table.Put(ctx, projectID, days)
	}
}

// Expired returns the last moment of which a project keeps nothing: Forever for a deleted one, and -1 if it keeps all.
//
// Data expires by whole days in UTC. The sort keys hold the day, so all versions that hide one another go together.
func (s *Service) Expired(projectID string) row.Time {
	if _, deleted := s.Catalog.Deletions.Projects.Get(projectID); deleted {
		return Forever
	}
	if days, set := s.Catalog.Deletions.Retention.Get(projectID); set {
		return max(row.TimeOf(time.Now()).Floor(day)-row.Time(days)*day, 0) - 1
	}
	return -1
}

func order(projectID, kind string, ids []string, through row.Time) avro.Deletion {
	targets := make([]avro.Target, len(ids))
	for i, id := range ids {
		targets[i] = avro.Target{Kind: kind, ID: id, Through: through}
	}
	return avro.Deletion{ProjectID: projectID, Targets: targets}
}

func (s *Service) orderAndMark(ctx context.Context, orders ...avro.Deletion) error {
	if err := s.Order(ctx, orders...); err != nil {
		return err
	}
	return s.Mark(ctx, orders...)
}

// Order appends orders to the topic. The catalog hears of a project first, or nobody would look for its markers.
func (s *Service) Order(ctx context.Context, orders ...avro.Deletion) error {
	var records []*kgo.Record
	for _, o := range orders {
		if o.ProjectID == "" || slices.ContainsFunc(o.Targets, func(t avro.Target) bool {
			return (t.ID == "") != (t.Kind == avro.KindProject) || len(t.ID) > MaxIDBytes
		}) {
			return fmt.Errorf("%w: an id must have 1 to %d bytes", ErrInvalid, MaxIDBytes)
		}
		expiry := len(o.Targets) == 1 && o.Targets[0].Kind == avro.KindProject && o.Targets[0].Through < Forever
		if len(o.Targets) > 0 && !expiry && !s.marked(o.ProjectID) {
			if err := s.Catalog.Deletions.Marked.Put(ctx, o.ProjectID, true); err != nil {
				return err
			}
		}
		for some := range chunk.ByWeight(o.Targets, orderBytes, func(t avro.Target) int { return len(t.ID) + 64 }) {
			part := avro.Deletion{ProjectID: o.ProjectID, Targets: some}
			records = append(records, &kgo.Record{Topic: s.Kafka.Deletions(), Value: avro.Deletions.Append(nil, &part)})
		}
	}
	return kafka.Send(s.Client, records...)(ctx)
}

func (s *Service) marked(projectID string) bool {
	_, marked := s.Catalog.Deletions.Marked.Get(projectID)
	return marked
}

// Package release lets the events of a tenant that was paused go on.
//
// They wait in one topic with those of other paused tenants. A pass reads all that waits, sends what may go on to the
// overflow lane, appends the rest again, and commits as it goes. So its offset is its whole state, and a pass that
// is repeated or runs twice at once only makes duplicates, which the fold ignores.
package release

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

const interval = time.Second

var errFound = errors.New("a pointer may go on")

// Releaser makes a pass whenever a pointer waits whose tenant is not paused.
type Releaser struct {
	Kafka   *kafka.Cluster
	Client  *kgo.Client
	Catalog *catalog.Catalog
	Monitor *stage.Monitor

	// Every pointer before the offset checked belongs to one of the projects in waiting.
	checked int64
	waiting map[string]bool
}

// Run releases until ctx ends.
func (r *Releaser) Run(ctx context.Context) {
	jobs.Repeat(ctx, r.Monitor, jobs.Step{Action: "release held events", Interval: interval, Do: r.release})
}

func (r *Releaser) release(ctx context.Context) error {
	admin := kadm.NewClient(r.Client)
	group := r.Kafka.Release()
	positions, err := kafka.Positions(ctx, admin, group)
	if err != nil {
		return err
	}
	if found, err := r.hasResumed(ctx, positions[0]); err != nil || !found {
		return err
	}
	// A pass commits past records that Kafka has lost.
	if at := positions[0]; at.Start > 0 && at.Committed == at.Start {
		if err := r.Monitor.Skipped(ctx, group.Topic, 0, at.Start); err != nil {
			return err
		}
	}
	r.checked = 0
	r.waiting = nil
	return r.Kafka.Scan(ctx, group.Topic, kafka.Uncommitted(positions), func(records []*kgo.Record) error {
		var moved []*kgo.Record
		for _, record := range records {
			next := &kgo.Record{Topic: r.Kafka.Overflow(), Partition: kafka.ByKey, Key: record.Key, Value: record.Value}
			if _, paused := r.owner(record); paused {
				next.Topic, next.Partition = group.Topic, 0
			}
			if len(record.Value) > 0 {
				moved = append(moved, next)
			}
		}
		if err := kafka.Send(r.Client, moved...)(ctx); err != nil {
			return err
		}
		offsets := kadm.Offsets{}
		offsets.AddOffset(group.Topic, 0, records[len(records)-1].Offset+1, -1)
		return admin.CommitAllOffsets(ctx, group.Group, offsets)
	})
}

// hasResumed reports whether a pointer waits whose tenant is not paused. It reads only what it has not checked before.
func (r *Releaser) hasResumed(ctx context.Context, at kafka.Position) (bool, error) {
	if r.waiting == nil {
		r.waiting = map[string]bool{}
	}
	for projectID := range r.waiting {
		if !r.Catalog.Tenant(projectID).Paused {
			return true, nil
		}
	}
	unchecked := map[int32]kafka.Range{0: {From: max(at.Committed, r.checked), To: at.End}}
	err := r.Kafka.Scan(ctx, r.Kafka.Held(), unchecked, func(records []*kgo.Record) error {
		for _, record := range records {
			projectID, paused := r.owner(record)
			if !paused {
				return errFound
			}
			r.waiting[projectID] = true
			r.checked = record.Offset + 1
		}
		return nil
	})
	if errors.Is(err, errFound) {
		// The producer may know of a pause that this process has not heard of yet.
		return true, r.Catalog.Sync(ctx)
	}
	return false, err
}

// owner takes a record that it cannot read as not paused. The processor knows what to do with it.
func (r *Releaser) owner(record *kgo.Record) (projectID string, paused bool) {
	var p avro.Pointer
	if avro.Pointers.Decode(record.Value, &p) != nil {
		return "", false
	}
	return strings.Clone(p.ProjectID), r.Catalog.Tenant(p.ProjectID).Paused
}

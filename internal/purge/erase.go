package purge

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/clickhouse"
	"github.com/tracefold/tracefold/internal/deletion"
	"github.com/tracefold/tracefold/internal/kafka"
	"github.com/tracefold/tracefold/internal/objstore"
	"github.com/tracefold/tracefold/internal/raw"
	"github.com/tracefold/tracefold/internal/row"
)

const (
	judgedAtOnce = 20_000
)

// erase removes the bytes of all that is deleted in the projects that the open orders name.
func (p *Purger) erase(ctx context.Context, open kafka.Range) (int64, error) {
	if err := p.Catalog.Sync(ctx); err != nil {
		return open.From, err
	}
	projects, traces := map[string]bool{}, map[[2]string]bool{}
	reached, err := p.read(ctx, open, olderThan(recheckAfter), func(projectID string, targets []avro.Target) error {
		projects[projectID] = true
		for _, t := range targets {
			if t.Kind == avro.KindTrace {
				traces[[2]string{projectID, raw.IDSegment(t.ID)}] = true
			}
		}
		return p.delete(ctx, projectID, targets)
	})
	if err == nil {
		err = p.deleteSnapshots(ctx, projects, traces)
	}
	for _, step := range []func(context.Context, map[string]bool) error{p.deleteHours, p.blankEvents, p.blankChanges, p.rewriteParts, p.rollTopics} {
		if err == nil {
			err = step(ctx, projects)
		}
	}
	if err == nil {
		err = p.trimOrders(ctx, reached)
	}
	if err != nil {
		return open.From, err
	}
	p.Monitor.Log.Info("erased deleted data", "projects", len(projects))
	return reached, nil
}

// eachHour calls f with the keys that a project has in an area, an hour at a time, up to the hour that through ends.
func (p *Purger) eachHour(ctx context.Context, area, projectID string, through time.Time, f func(keys []string) error) error {
	folder, hour := p.Raw.Folder(area), through
	for key, err := range p.Raw.Objects.List(ctx, folder) {
		if err != nil {
			return err
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(key, folder), "/")
		if hour, err = time.Parse(raw.HourLayout, name); err == nil {
			break
		}
		hour = through
	}
	for ; !hour.Add(time.Hour - time.Microsecond).After(through); hour = hour.Add(time.Hour) {
		var keys []string
		for key, err := range p.Raw.Objects.List(ctx, folder+hour.Format(raw.HourLayout)+"/"+projectID+"/") {
			if err != nil {
				return err
			}
			keys = append(keys, key)
		}
		if err := f(keys); err != nil {
			return err
		}
	}
	return nil
}

// latest is past the hour of any object, also of one from a machine whose clock is ahead.
func latest() time.Time { return time.Now().Add(2 * time.Hour) }

// deleteHours deletes whole the raw objects of deleted projects, and those that arrived on a day that has expired.
func (p *Purger) deleteHours(ctx context.Context, projects map[string]bool) error {
	for projectID := range projects {
		through := min(p.Expired(projectID), row.TimeOf(latest())).Std()
		for _, area := range []string{raw.Events, raw.Snapshots} {
			if err := p.eachHour(ctx, area, projectID, through, func(keys []string) error { return p.Raw.Objects.Delete(ctx, keys...) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// deleteSnapshots deletes what was written for the evaluators of the traces, which are named by project and key segment.
func (p *Purger) deleteSnapshots(ctx context.Context, projects map[string]bool, traces map[[2]string]bool) error {
	for projectID := range projects {
		if err := p.eachHour(ctx, raw.Snapshots, projectID, latest(), func(keys []string) error {
			return p.Raw.Objects.Delete(ctx, slices.DeleteFunc(keys, func(key string) bool { return !traces[[2]string{projectID, path.Base(path.Dir(key))}] })...)
		}); err != nil {
			return err
		}
	}
	return nil
}

// blankEvents finds the deleted ranges of raw objects by their pointers, which are kept for as long.
func (p *Purger) blankEvents(ctx context.Context, projects map[string]bool) error {
	// The objects before this key went with their hour.
	firstKept := map[string]string{}
	for projectID := range projects {
		firstKept[projectID] = p.Raw.Folder(raw.Events) + (p.Expired(projectID) + 1).Std().Format(raw.HourLayout)
	}
	var gathered []*avro.Pointer
	flush := func() error {
		deleted, err := p.deletedOf(ctx, gathered)
		if gathered = nil; err != nil {
			return err
		}
		return p.Raw.Blank(ctx, deleted)
	}
	// Held pointers move to the overflow lane, so that is read after them.
	for _, topic := range []string{p.Kafka.Pointers(), p.Kafka.Held(), p.Kafka.Overflow()} {
		positions, err := kafka.Positions(ctx, p.admin, kafka.Stage{Group: p.Kafka.Erasure().Group, Topic: topic})
		if err != nil {
			return err
		}
		if err := p.Kafka.Scan(ctx, topic, kafka.Uncommitted(positions), func(records []*kgo.Record) error {
			for _, record := range records {
				var pointer avro.Pointer
				if err := avro.Pointers.Decode(record.Value, &pointer); errors.Is(err, avro.ErrUnknownSchema) {
					return err
				} else if err == nil && projects[pointer.ProjectID] && pointer.Object > firstKept[pointer.ProjectID] {
					// A copy, which does not keep the other projects' records alive.
					gathered = append(gathered, new(avro.Pointer))
					_ = avro.Pointers.Decode(slices.Clone(record.Value), gathered[len(gathered)-1])
				}
			}
			if len(gathered) < judgedAtOnce {
				return nil
			}
			return flush()
		}); err != nil {
			return err
		}
	}
	return flush()
}

// blankChanges empties the deleted rows that were too large for Kafka. Their writer may still ask for the object.
func (p *Purger) blankChanges(ctx context.Context, projects map[string]bool) error {
	blank := func(key string) error {
		var change avro.Change
		data, err := p.Raw.Objects.Get(ctx, key, 0, -1)
		if errors.Is(err, objstore.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		if readable := avro.Changes.Decode(data, &change) == nil; !readable || len(change.Writes) == 0 {
			return nil
		}
		writes := make([]*avro.Write, len(change.Writes))
		for i := range writes {
			writes[i] = &change.Writes[i]
		}
		deleted, err := p.DeletedWrites(ctx, writes)
		if err != nil || !slices.Contains(deleted, true) {
			return err
		}
		kept := avro.Change{Owner: change.Owner, Layout: change.Layout, Origins: change.Origins}
		for i, write := range change.Writes {
			if !deleted[i] {
				kept.Writes = append(kept.Writes, write)
			}
		}
		return p.Raw.Objects.Put(ctx, key, avro.Changes.Append(nil, &kept))
	}
	for projectID := range projects {
		if err := p.eachHour(ctx, raw.Rows, projectID, latest(), func(keys []string) (err error) {
			for i := 0; i < len(keys) && err == nil; i++ {
				err = blank(keys[i])
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// rewriteParts has ClickHouse write anew the parts in which rows are only masked, one table at a time.
func (p *Purger) rewriteParts(ctx context.Context, _ map[string]bool) error {
	names := []string{row.Summaries, deletion.Markers}
	for _, table := range tables {
		names = append(names, table.name)
	}
	for _, table := range names {
		if err := p.ClickHouse.Exec(ctx, "ALTER TABLE "+table+" APPLY DELETED MASK SETTINGS mutations_sync = 0"); err != nil {
			return err
		}
		// This may take longer than a statement is allowed to.
		for pause := 50 * time.Millisecond; ; pause = min(2*pause, failurePause) {
			open, err := clickhouse.Select[avro.Target](ctx, p.ClickHouse,
				"SELECT mutation_id AS id FROM system.mutations WHERE database = currentDatabase() AND table = '"+table+"' AND NOT is_done")
			if err != nil {
				return err
			}
			if len(open) == 0 {
				break
			}
			time.Sleep(pause)
		}
	}
	return nil
}

// rollTopics ends the files that hold rows and orders. A broker frees only whole files, and never the newest.
func (p *Purger) rollTopics(ctx context.Context, _ map[string]bool) error {
	topics := []string{p.Kafka.Deletions()}
	for _, table := range kafka.Tables {
		topics = append(topics, p.Kafka.Rows(table))
	}
	return p.Kafka.Roll(ctx, p.Client, topics...)
}

// trimOrders deletes the orders that are carried out, because they name users.
func (p *Purger) trimOrders(ctx context.Context, reached int64) error {
	cuts := kadm.Offsets{}
	cuts.AddOffset(p.Kafka.Deletions(), 0, reached, -1)
	answers, err := p.admin.DeleteRecords(ctx, cuts)
	return errors.Join(err, answers.Error())
}

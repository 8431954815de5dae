package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// sabotage says which promises a round breaks on purpose, to show that the checker notices.
type sabotage struct {
	// commit has offsets committed before their records are handled.
	commit bool
	// trace brings rows of a deleted trace back, and secret leaves its secret in every store.
	trace, secret bool
	// edit undoes the edits.
	edit bool
}

// faults returns the faults that the sabotage needs: something must be deleted or edited before that can be undone.
func (s sabotage) faults() (faults []fault) {
	random := rand.New(rand.NewPCG(0, 0))
	if s.trace || s.secret {
		faults = append(faults, kind{name: "delete traces", run: (*round).deleteTraces}.newFault(random))
	}
	if s.edit {
		faults = append(faults, kind{name: "edit", allOf: []string{editor}, run: (*round).edit}.newFault(random))
	}
	return faults
}

// commitEarly breaks the rule that offsets are committed last. It stops the processors, and commits on their behalf
// the pointers of one more group. It runs once all other groups are stored, because the other sabotages need rows.
func (r *round) commitEarly(ctx context.Context) error {
	processors := residentsWith("processor")
	for _, roles := range processors {
		r.nodes[roles].stop()
	}
	r.load.startGroup(ctx)
	r.load.wait()
	stage := r.names.Stage(kafka.Processor)
	// Kafka takes an outsider's commit only once it has found the group empty.
	err := retry(ctx, func(ctx context.Context) error {
		ends, err := r.admin.ListEndOffsets(ctx, stage.Topic, stage.Overflow)
		if err != nil {
			return err
		}
		return r.admin.CommitAllOffsets(ctx, stage.Group, ends.Offsets())
	})
	for _, roles := range processors {
		err = errors.Join(err, r.nodes[roles].start(ctx))
	}
	return err
}

// deletedStory returns a deleted story that had rows in every table.
func (r *round) deletedStory() (*story, error) {
	for _, number := range r.load.acts.stories(func(a acts) bool { return a.deleted }) {
		if s := r.load.story(number); len(s.rows()[scoresTable]) > 0 {
			return s, nil
		}
	}
	return nil, errors.New("no trace with a score was deleted: send more events")
}

// sabotageTables runs after the erasures, so that nothing mends what it does.
func (r *round) sabotageTables(ctx context.Context) error {
	if r.sabotage.trace {
		if err := r.bringTraceBack(ctx); err != nil {
			return err
		}
	}
	if r.sabotage.edit {
		return r.undoEdits(ctx)
	}
	return nil
}

// bringTraceBack gives a deleted trace a row in each table. The view of events_full fills events_core.
func (r *round) bringTraceBack(ctx context.Context) error {
	deleted, err := r.deletedStory()
	if err != nil {
		return err
	}
	for _, name := range []string{traces, observationsTable, scoresTable, eventsFull} {
		row := deleted.rows()[name][0].fields
		identity := tableNamed(name).identity
		var values []string
		for _, column := range identity {
			values = append(values, clickhouse.Quote(row[column]))
		}
		columns := strings.Join(identity, ", ")
		insert := fmt.Sprintf("INSERT INTO %s (%s) SELECT %s", name, columns, strings.Join(values, ", "))
		if err := r.exec(ctx, insert); err != nil {
			return err
		}
	}
	return nil
}

// undoEdits turns each edited flag back, and takes the value and the author from each edited score.
func (r *round) undoEdits(ctx context.Context) error {
	reversed := map[flagEdit][]rowKey{}
	var scores []rowKey
	for _, number := range r.load.acts.stories(acts.hasEdit) {
		done := r.load.acts.of(number)
		key := r.load.story(number).key()
		for column, value := range done.flags {
			edit := flagEdit{column: column, value: !value}
			reversed[edit] = append(reversed[edit], key)
		}
		for id := range done.scoreValues {
			scores = append(scores, rowKey{key.projectID, id})
		}
	}
	statements := flagStatements(reversed)
	statements = append(statements, newVersion(scoresTable, scores, "0 AS value, NULL AS author_user_id"))
	return r.exec(ctx, statements...)
}

// sabotageStores leaves a deleted trace's secret in every store, as well hidden as a real leftover would be there.
func (r *round) sabotageStores(ctx context.Context) error {
	if !r.sabotage.secret {
		return nil
	}
	deleted, err := r.deletedStory()
	if err != nil {
		return err
	}
	word := traceSecret(deleted.number).text(r.seed)
	// A start that has come before makes sure that no compressor stores the secret as it is.
	text := strings.Repeat(word[:secretLength-1]+" ", 20) + word
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		return err
	}
	frame := encoder.EncodeAll([]byte(text), nil)
	producer, err := r.newKafkaClient()
	if err != nil {
		return err
	}
	defer producer.Close()

	keepLog(r.logDir, "sabotage", "leaked", text)
	return errors.Join(
		r.exec(ctx,
			// The second row keeps the part from being dropped whole, and the setting keeps it from being merged.
			"ALTER TABLE traces MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 0",
			"INSERT INTO traces (id, name) VALUES ('masked', '"+text+"'), ('other', '')",
			"DELETE FROM traces WHERE id = 'masked'"),
		r.bucket.Put(ctx, r.folder("events")+"sabotage", frame),
		r.bucket.Put(ctx, r.folder("dead")+"sabotage", frame),
		r.bucket.Put(ctx, r.folder("media")+"sabotage", []byte(text)),
		producer.ProduceSync(ctx, &kgo.Record{Topic: r.names.Rows(traces), Value: []byte(text)}).FirstErr(),
	)
}

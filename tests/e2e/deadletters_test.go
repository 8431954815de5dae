//go:build !quick

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// wantDeadLetters returns the installation's dead letters by stage, and fails unless there are count of them.
func (c *tenant) wantDeadLetters(count int) map[string]avro.DeadLetter {
	c.t.Helper()
	records := c.records(c.t, kafka.Names.DeadLetters)
	letters := map[string]avro.DeadLetter{}
	for _, record := range records {
		var letter avro.DeadLetter
		noError(c.t, avro.DeadLetters.Decode(record.Value, &letter))
		letters[letter.Stage] = letter
	}
	if len(records) != count {
		c.t.Fatalf("there are %d dead letters, want %d: %+v", len(records), count, letters)
	}
	return letters
}

// deleteRawEvents removes the objects that the API has stored so far.
func (c *tenant) deleteRawEvents() {
	c.t.Helper()
	objects, prefix := c.objects(c.t)
	for key, err := range objects.List(c.t.Context(), raw.Store{Prefix: prefix}.Folder(raw.Events)) {
		noError(c.t, err)
		noError(c.t, objects.Delete(c.t.Context(), key))
	}
}

// produce adds a record to a topic, and returns it with its partition and offset.
func (c *tenant) produce(topic string, key, value []byte) *kgo.Record {
	c.t.Helper()
	_, client := c.kafka(c.t)
	defer client.Close()
	record, err := client.ProduceSync(c.t.Context(), &kgo.Record{Topic: topic, Key: key, Value: value}).First()
	noError(c.t, err)
	return record
}

func TestARefusedRowGoesAlone(t *testing.T) {
	onOwnServe(t, nil, func(t *testing.T, c *tenant) {
		for _, table := range []string{row.EventsFull, row.Observations} {
			c.sql("ALTER TABLE " + table + " ADD CONSTRAINT no_mould CHECK name != 'mouldy'")
		}
		var spans []span
		var events []obj
		for n := range 20 {
			name := "fresh"
			input := "good loaf"
			if n == 13 {
				name = "mouldy"
				input = "private recipe"
			}
			spans = append(spans, span{
				trace: traceID(n / 2), id: spanID(n), name: name, attributes: obj{"langfuse.observation.input": input},
			})
			events = append(events, event("span-create", 0, obj{
				"id": fmt.Sprint("s", n), "traceId": "t", "name": name, "input": input,
			}))
		}
		c.sendSpans(spans...)
		c.sendEvents(events...)
		c.settle(t)
		c.wantRows("SELECT name, count() FROM observations FINAL WHERE $mine GROUP BY name", "fresh|19")
		for _, table := range eventTables {
			c.wantRows("SELECT name, count(), uniqExact(span_id) FROM "+table+" WHERE $mine GROUP BY name",
				"fresh|38|38")
		}

		letters := c.wantDeadLetters(2)
		c.deleteRawEvents()
		objects, _ := c.objects(t)
		for table, entity := range map[string]string{row.EventsFull: traceID(6), row.Observations: "s13"} {
			letter := letters[kafka.Writer(table)]
			wantPhrases(t, letter.Cause, "469")
			// The record itself is swept once it is committed. It came after its partition's barrier.
			if letter.Topic != c.cluster(t).Rows(table) || letter.Offset < 1 {
				t.Errorf("the letter does not name its origin: %+v", letter)
			}
			if len(letter.Sources) != 1 || letter.Sources[0].EntityID != entity ||
				letter.Sources[0].ProjectID != c.project.ID {
				t.Fatalf("the sources are %+v, want one of %s", letter.Sources, entity)
			}
			frames, err := raw.Store{Objects: objects}.Read(t.Context(), []*avro.Pointer{&letter.Sources[0]})
			noError(t, err)
			payload, err := frames[0].Payload(&letter.Sources[0])
			noError(t, err)
			wantPhrases(t, string(payload), "private recipe")
			log := c.nodes[0].Log() + letter.Cause
			if strings.Contains(log, "private recipe") || strings.Contains(log, "mouldy") {
				t.Errorf("the log or the cause quotes the row: %s", log)
			}
			c.awaitMetric(t, 1, "tracefold_dead_letters_total", kafka.Writer(table))
		}
	})
}

func TestUnreadableRecordsAreSetAside(t *testing.T) {
	onOwnServe(t, nil, func(t *testing.T, c *tenant) {
		stages := c.cluster(t).Stages()
		produced := map[string]*kgo.Record{}
		for _, stage := range stages {
			produced[stage.Name] = c.produce(stage.Topic, kafka.RecordKey(c.project.ID, "t"),
				[]byte("a stray line for "+stage.Name))
		}
		c.sendEvents(
			event("trace-create", 0, obj{"id": "t"}), event("span-create", 0, obj{"id": "s", "traceId": "t"}),
			event("score-create", 0, obj{"id": "g", "traceId": "t", "name": "n", "value": 1}),
		)
		c.settle(t)
		c.wantRows("SELECT span_id FROM events_full WHERE $mine UNION ALL SELECT id FROM scores WHERE $mine",
			"t-t", "s", "g")
		letters := c.wantDeadLetters(len(stages))
		objects, _ := c.objects(t)
		for stage, record := range produced {
			letter := letters[stage]
			if letter.Topic != record.Topic || letter.Partition != record.Partition || letter.Offset != record.Offset {
				t.Errorf("the letter of %s is %+v, want partition %d and offset %d",
					stage, letter, record.Partition, record.Offset)
			}
			wantPhrases(t, letter.Cause, "not valid Avro")
			kept, err := objects.Get(t.Context(), letter.Record, 0, -1)
			noError(t, err)
			wantPhrases(t, string(kept), string(record.Value))
		}
	})
}

func TestAMissingRawObjectIsADeadLetter(t *testing.T) {
	t.Parallel()
	inst := deploy(t, sharedServers())
	inst.serve(t, "api")
	c := inst.as(t, inst.Project)
	c.sendEvents(event("trace-create", 0, obj{"id": "t", "name": "lost"}))
	c.deleteRawEvents()
	c.sendEvents(
		event("trace-create", 0, obj{"id": "t", "userId": "ada"}),
		event("trace-create", 0, obj{"id": "other", "name": "whole"}),
	)
	worker := inst.serve(t, "processor,writer,propagation", brisk...)
	c.settle(t)
	c.wantRows("SELECT id, name, user_id FROM traces FINAL WHERE $mine", "t||ada", `other|whole|\N`)
	letter := c.wantDeadLetters(1)[kafka.Processor]
	if len(letter.Sources) != 1 || letter.Sources[0].EntityID != "t" {
		t.Fatalf("the letter is %+v", letter)
	}
	wantPhrases(t, letter.Cause, "missing", letter.Sources[0].Object)
	wantPhrases(t, worker.Log(), "level=ERROR", "dead letter")
	c.awaitMetric(t, 1, "tracefold_dead_letters_total", `stage="processor"`)
}

func TestATableWideErrorStopsItsWriter(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		// In a partition that it has yet to fence, the processor would hold the score, so both keys are used first.
		c.sendEvents(event("score-create", 0, obj{"id": "grade", "traceId": "t", "name": "n", "value": 1}))
		c.sendSpans(span{trace: traceID(1), id: spanID(2), name: "before"})
		c.settle(t)
		c.sql("RENAME TABLE scores TO scores_aside")
		c.sendEvents(event("score-create", 0, obj{"id": "grade", "traceId": "t", "name": "n", "value": 2}))
		const writer = `stage="writer-scores"`
		c.awaitMetric(t, 3, "tracefold_stage_errors_total", writer)
		c.awaitMetric(t, 1, "tracefold_stage_retrying", writer)
		c.awaitMetric(t, 1, "tracefold_stage_lag_records", writer)
		wantPhrases(t, c.nodes[0].Log(), "cannot insert", "stage=writer-scores")

		c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "unhindered"})
		c.awaitRows("SELECT name FROM events_full WHERE $mine", "before", "unhindered")

		c.sql("RENAME TABLE scores_aside TO scores")
		c.settle(t)
		c.wantRows("SELECT id, value FROM scores FINAL WHERE $mine", "grade|2")
		c.wantDeadLetters(0)
		if retrying := c.metric(t, "tracefold_stage_retrying"); retrying != 0 {
			t.Errorf("%v steps still count as blocked", retrying)
		}
	})
}

func TestARecordOfANewerReleaseWaits(t *testing.T) {
	onOwnServe(t, nil, func(t *testing.T, c *tenant) {
		names := c.cluster(t).Names
		produced := map[kafka.Stage]*kgo.Record{}
		for _, name := range []string{kafka.Processor, kafka.Writer(row.Scores), kafka.Propagation} {
			// Avro's marker, a fingerprint that no schema has, and a body.
			stage := names.Stage(name)
			produced[stage] = c.produce(stage.Topic, kafka.RecordKey(c.project.ID, "t"),
				[]byte("\xc3\x01"+"NEWER-01"+"\x02a"))
			c.awaitMetric(t, 2, "tracefold_stage_errors_total", `stage="`+name+`"`)
		}
		c.sendEvents(event("trace-create", 0, obj{"id": "t"}))
		wantPhrases(t, c.nodes[0].Log(), "upgrade this process")
		c.restart(t)

		_, client := c.kafka(t)
		for stage, record := range produced {
			label := `stage="` + stage.Name + `"`
			if stage.Name != kafka.Processor {
				c.awaitMetric(t, 1, "tracefold_stage_errors_total", label)
			}
			c.awaitMetric(t, 1, "tracefold_stage_lag_records", label)
			commits, err := kafka.Commits(t.Context(), kadm.NewClient(client), stage)
			noError(t, err)
			if at := commits[record.Partition].Offset; at > record.Offset {
				t.Errorf("%s has committed %d, past the record at %d", stage.Name, at, record.Offset)
			}
		}
		c.wantRows("SELECT id FROM traces WHERE $mine")
		c.wantDeadLetters(0)
	})
}

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// feedEnv switches the feed on, with all that it can carry.
var feedEnv = []string{"TRACEFOLD_FEED=json", "TRACEFOLD_FEED_FIELDS=io,metadata,tools,experiment"}

// pollTime is how long the feed may take to find a score that was edited in Langfuse.
const pollTime = 10 * time.Second

// feedTopic is one of the feed's topics, and the table that it must equal. The columns have the feed's names.
type feedTopic struct {
	name  string
	topic func(kafka.Names) string
	table table
}

const asISOTime = "ifNull(concat(replaceOne(toString(toDateTime64(%[1]s, 3), 'UTC'), ' ', 'T'), 'Z'), '')"

var feedTopics = []feedTopic{
	{"feed.spans", kafka.Names.FeedSpans, table{
		name: eventsFull, identity: []string{"project_id", "trace_id", "id"},
		columns: slices.Concat(
			printed(asText, `project_id trace_id type name level environment version release trace_name user_id
				session_id provided_model_name model_id total_cost usage_pricing_tier_id prompt_name prompt_version
				source service_name ingestion_api_key input output status_message model_parameters`),
			printed(asISOTime, "start_time end_time completion_start_time"),
			printed(asPairs, "usage_details provided_usage_details cost_details provided_cost_details"),
			printed(asList, "tags tool_calls"),
			printed(asFlag, "public bookmarked is_app_root"),
			[]column{{"id", "span_id"}, {"parent_observation_id", "parent_span_id"}, eventMetadata},
		),
	}},
	{"feed.scores", kafka.Names.FeedScores, table{
		name: scoresTable, final: true, identity: []string{"project_id", "id"},
		columns: slices.Concat(
			printed(asText, `project_id id trace_id observation_id session_id name value string_value long_string_value
				data_type source comment environment config_id author_user_id ingestion_api_key`),
			printed(asISOTime, "timestamp"),
			printed(asPairs, "metadata"),
		),
	}},
}

// followFeed has the consumer read the feed's topics from their start.
func (r *round) followFeed() error {
	r.feed.stop()
	client, err := r.newKafkaClient(kgo.ConsumeTopics(r.names.FeedSpans(), r.names.FeedScores()))
	if err == nil {
		r.feed.follow(client)
	}
	return err
}

// awaitFeed waits until the consumer has read all that the feed has to tell.
func (r *round) awaitFeed(ctx context.Context) error {
	if r.besideLangfuse {
		pace.Sleep(ctx, time.Until(r.faultsEnded.Add(pollTime)))
	}
	if _, err := r.drain(ctx, r.stallLimit); err != nil {
		return err
	}
	return retry(ctx, func(ctx context.Context) error {
		ends, err := r.admin.ListEndOffsets(ctx, r.names.FeedSpans(), r.names.FeedScores())
		return errors.Join(err, ends.Error(), r.feed.hasRead(ends))
	})
}

// checkFeed compares what the consumer has with what the tables hold, and returns a tally for each topic's name.
func checkFeed(ctx context.Context, db database, names kafka.Names, c *feedConsumer) (map[string]*tally, error) {
	tallies := map[string]*tally{}
	for _, t := range feedTopics {
		stored, err := t.table.read(ctx, db, "true")
		if err != nil {
			return nil, fmt.Errorf("read the table of %s: %w", t.name, err)
		}
		var want []expectedRow
		for _, row := range stored {
			want = append(want, expectedRow{fields: row})
		}
		whole := t.table.byIdentity(stored)
		var got []fields
		for _, value := range c.values(t.topic(names)) {
			row, err := feedFields(value)
			if err != nil {
				return nil, fmt.Errorf("read a value of %s: %w", t.name, err)
			}
			if copies := whole[t.table.identify(row)]; len(copies) > 0 {
				completeTruncated(row, copies[0])
			}
			got = append(got, row)
		}
		tallies[t.name] = newTally()
		t.table.compare(want, got, tallies[t.name])
	}
	return tallies, nil
}

// completeTruncated gives a row of the feed the whole of each text that it says was cut, if it has the start of that.
func completeTruncated(row, stored fields) {
	for name := range strings.FieldsSeq(row["truncated"]) {
		if row[name] != "" && strings.HasPrefix(stored[name], row[name]) {
			row[name] = stored[name]
		}
	}
}

// feedFields prints a value of the feed as the checker's queries print a row.
func feedFields(value []byte) (fields, error) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	var members map[string]any
	if err := decoder.Decode(&members); err != nil {
		return nil, err
	}
	return printMembers(members), nil
}

func printMembers(members map[string]any) fields {
	row := fields{}
	for name, value := range members {
		row[name] = printValue(value)
	}
	return row
}

func printValue(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case bool:
		return flagText(value)
	case map[string]any:
		return pairs(printMembers(value))
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = printValue(item)
		}
		return list(items)
	default:
		return fmt.Sprint(value)
	}
}

// expireFeed shortens the feed's retention, and waits until its topics have no secret left. A round runs with the
// default retention until then, so that its consumer cannot be too slow.
func (r *round) expireFeed(ctx context.Context) error {
	process := r.deployment.Serve(r.t, "feed", "--feed-retention", "1s")
	defer func() { keepLog(r.logDir, "feed", "shortened the retention", process.Log()) }()
	defer process.Kill()
	return retry(ctx, func(ctx context.Context) error {
		for _, t := range feedTopics {
			found := newFindings(r.seed)
			if err := r.searchTopic(ctx, t.topic(r.names), found); err != nil {
				return err
			}
			if len(found.places) > 0 {
				return fmt.Errorf("%s keeps %d secrets beyond its retention", t.name, len(found.places))
			}
		}
		return nil
	})
}

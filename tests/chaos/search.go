package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// These are the stores that are searched for secrets.
const (
	inTables = "tables"
	inFiles  = "ClickHouse's files"
	// inObjects takes all of the bucket that is neither a dead letter nor a medium.
	inObjects     = "raw objects"
	inDeadLetters = "dead letters"
	inMedia       = "media"
	inKafka       = "Kafka's records"
	inLogs        = "logs"
)

var stores = []string{inTables, inFiles, inObjects, inDeadLetters, inMedia, inKafka, inLogs}

const (
	objectsAtOnce = 8
	showHidden    = " SETTINGS apply_deleted_mask = 0, apply_patch_parts = 0, use_query_condition_cache = 0"
)

// plantControl puts a new secret where no other lasts, so that the searches of Kafka and of the logs have one to find.
// It stops a writer as an operator of that name, which is logged, and sends a span whose row then waits in Kafka.
func (r *round) plantControl(ctx context.Context, groups int) (secret, error) {
	unsent := r.load.story(groups * groupStories)
	control := traceSecret(unsent.number)
	span := unsent.newSpan(unsent.spanID(0), unsent.start).proto(unsent)
	// A processor sends no row until the writers have taken its barrier. A span without a secret sees to that.
	plain := &tracepb.Span{TraceId: span.TraceId, SpanId: []byte("plain id")}
	if err := r.load.sendSpans(ctx, unsent.tenant, []*tracepb.Span{plain}); err != nil {
		return 0, err
	}
	if _, err := r.drain(ctx, r.stallLimit); err != nil {
		return 0, err
	}
	writer := r.names.Stage(kafka.Writer(eventsFull))
	err := retry(ctx, func(ctx context.Context) error { return r.stopStage(ctx, writer, control.text(r.seed)) })
	if err != nil {
		return 0, err
	}
	if err := r.load.sendSpans(ctx, unsent.tenant, []*tracepb.Span{span}); err != nil {
		return 0, err
	}
	return control, retry(ctx, func(ctx context.Context) error {
		found := newFindings(r.seed)
		if err := r.searchTopic(ctx, writer.Topic, found); err != nil {
			return err
		}
		if found.places[control] == "" {
			return errors.New("its row is not found in " + writer.Topic)
		}
		return nil
	})
}

// stopStage fails until the stage's group is empty.
func (r *round) stopStage(ctx context.Context, stage kafka.Stage, operatorName string) error {
	url := r.nodes["api"].process.AdminURL + "/connectors/" + stage.Name + "/stop"
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, nil)
	if err != nil {
		return err
	}
	request.SetBasicAuth(operatorName, r.deployment.AdminToken)
	response, err := r.load.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	described, err := r.admin.DescribeGroups(ctx, stage.Group)
	if err == nil && described[stage.Group].State != "Empty" {
		return fmt.Errorf("%s still has members after an order to stop, which got %s", stage.Name, response.Status)
	}
	return err
}

// searchStores returns the secrets in each store. The nodes must be down, and their logs kept.
func (r *round) searchStores(ctx context.Context) (map[string]*findings, error) {
	found := map[string]*findings{}
	for _, store := range stores {
		found[store] = newFindings(r.seed)
	}
	var searches errgroup.Group
	searches.Go(func() error { return r.searchTables(ctx, found[inTables]) })
	searches.Go(func() error { return r.searchClickHouseFiles(ctx, found[inFiles]) })
	searches.Go(func() error { return r.searchBucket(ctx, found) })
	searches.Go(func() error { return r.searchTopics(ctx, found) })
	searches.Go(func() error { return searchFolder(r.logDir, found[inLogs]) })
	return found, searches.Wait()
}

// searchTables reads every row of every table, also those that a delete has only masked or patched.
func (r *round) searchTables(ctx context.Context, found *findings) error {
	names, err := r.allTables(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		err := r.db.Stream(ctx, "SELECT * FROM "+name+showHidden, "RowBinary", &scanner{found: found, place: name})
		if err != nil {
			return fmt.Errorf("search %s: %w", name, err)
		}
	}
	return nil
}

// searchClickHouseFiles stops all merges first, so that no row moves to a folder that the search has passed.
func (r *round) searchClickHouseFiles(ctx context.Context, found *findings) error {
	names, err := r.allTables(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := r.exec(ctx, "SYSTEM STOP MERGES "+name); err != nil {
			return err
		}
	}
	return searchFolder(r.ClickHouse.Dir(), found)
}

// searchFolder passes over what is deleted meanwhile, as replaced parts are.
func searchFolder(dir string, found *findings) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && entry.Type().IsRegular() {
			data, err = os.ReadFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		place := strings.TrimPrefix(path, dir)
		found.scan(place, data)
		return errors.Join(err, unpackBlocks(data, &scanner{found: found, place: place}))
	})
}

func (r *round) searchBucket(ctx context.Context, found map[string]*findings) error {
	var reads errgroup.Group
	reads.SetLimit(objectsAtOnce)
	for key, err := range r.bucket.List(ctx, r.deployment.Prefix) {
		if err != nil {
			return errors.Join(err, reads.Wait())
		}
		store := inObjects
		switch {
		case strings.HasPrefix(key, r.folder("dead")):
			store = inDeadLetters
		case strings.HasPrefix(key, r.folder("media")):
			store = inMedia
		}
		reads.Go(func() error {
			data, err := r.bucket.Get(ctx, key, 0, -1)
			found[store].scan(key, []byte(key))
			scanWithFrames(found[store], key, data)
			return err
		})
	}
	return reads.Wait()
}

func (r *round) searchTopics(ctx context.Context, found map[string]*findings) error {
	topics, err := r.admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	for _, topic := range topics.Names() {
		store := inKafka
		if topic == r.names.DeadLetters() {
			store = inDeadLetters
		}
		if err := r.searchTopic(ctx, topic, found[store]); err != nil {
			return fmt.Errorf("search %s: %w", topic, err)
		}
	}
	return nil
}

// searchTopic reads all records that a topic has now.
func (r *round) searchTopic(ctx context.Context, topic string, found *findings) error {
	starts, ends, err := kafka.Bounds(ctx, r.admin, topic)
	if err != nil {
		return err
	}
	unread := map[int32]kgo.Offset{}
	for partition, start := range starts {
		if start < ends[partition] {
			unread[partition] = kgo.NewOffset().At(start)
		}
	}
	if len(unread) == 0 {
		return nil
	}
	client, err := r.newKafkaClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: maps.Clone(unread)}))
	if err != nil {
		return err
	}
	defer client.Close()
	for len(unread) > 0 {
		// Records that are trimmed meanwhile never come.
		pollCtx, cancel := withPatience(ctx)
		fetches := client.PollFetches(pollCtx)
		cancel()
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			place := fmt.Sprintf("%s/%d at offset %d", topic, record.Partition, record.Offset)
			found.scan(place, record.Key)
			scanWithFrames(found, place, record.Value)
			for _, header := range record.Headers {
				found.scan(place, header.Value)
			}
			if record.Offset+1 >= ends[record.Partition] {
				delete(unread, record.Partition)
			}
		}
	}
	return nil
}

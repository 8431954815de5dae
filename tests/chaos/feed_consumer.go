package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const feedVersion = "feed_version"

// feedEntry is the record with the highest version of one key.
type feedEntry struct {
	version int64
	// value is nil for a tombstone.
	value []byte
}

// feedConsumer does what the manual tells a consumer to do: it keeps the highest version of each key, and starts again
// from the first offset when Kafka has been replaced.
type feedConsumer struct {
	// stop ends the reading.
	stop func()

	mu sync.Mutex
	// entries holds each topic's entries by key.
	entries map[string]map[string]feedEntry
	// next holds the offset after the last record that was read, by topic and partition.
	next map[string]map[int32]int64
}

func newFeedConsumer(topics ...string) *feedConsumer {
	c := &feedConsumer{
		stop: func() {}, entries: map[string]map[string]feedEntry{}, next: map[string]map[int32]int64{},
	}
	for _, topic := range topics {
		c.entries[topic] = map[string]feedEntry{}
		c.next[topic] = map[int32]int64{}
	}
	return c
}

// follow reads what a new client brings, until stop.
func (c *feedConsumer) follow(client *kgo.Client) {
	for _, offsets := range c.next {
		clear(offsets)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var reading sync.WaitGroup
	reading.Go(func() {
		defer client.Close()
		for ctx.Err() == nil {
			client.PollFetches(ctx).EachRecord(c.take)
		}
	})
	c.stop = func() {
		cancel()
		reading.Wait()
	}
}

func (c *feedConsumer) take(record *kgo.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.next[record.Topic][record.Partition] = record.Offset + 1
	entries := c.entries[record.Topic]
	if version := versionOf(record); version > entries[string(record.Key)].version {
		entries[string(record.Key)] = feedEntry{version: version, value: slices.Clone(record.Value)}
	}
}

// versionOf returns 0 for a record without a version. The consumer ignores such a record, so the checker misses it.
func versionOf(record *kgo.Record) (version int64) {
	for _, header := range record.Headers {
		if header.Key == feedVersion {
			version, _ = strconv.ParseInt(string(header.Value), 10, 64)
		}
	}
	return version
}

// hasRead fails until the consumer has read up to the given ends.
func (c *feedConsumer) hasRead(ends kadm.ListedOffsets) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for topic, partitions := range ends {
		for partition, end := range partitions {
			if c.next[topic][partition] < end.Offset {
				return fmt.Errorf("the consumer has not read %s/%d up to offset %d", topic, partition, end.Offset)
			}
		}
	}
	return nil
}

// values returns what the consumer has of a topic, without the keys whose highest version is a tombstone.
func (c *feedConsumer) values(topic string) (values [][]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range c.entries[topic] {
		if entry.value != nil {
			values = append(values, entry.value)
		}
	}
	return values
}

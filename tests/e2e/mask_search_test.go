//go:build !quick

package e2e

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

// placesWith searches all that the installation keeps for a word, and returns the places that have it:
// "objects", "log", "metrics", "files", "topic NAME" and "table NAME".
// It looks only at the tenant's rows, since tables are shared.
func (c *tenant) placesWith(word string) []string {
	c.t.Helper()
	t := c.t
	found := map[string]bool{}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	noError(t, err)
	defer decoder.Close()
	search := func(place string, data []byte) {
		// A frame may lie inside a record, and whatever follows it ends the decoding with an error.
		for rest := data; ; rest = rest[1:] {
			at := bytes.Index(rest, []byte("\x28\xb5\x2f\xfd"))
			if at < 0 {
				break
			}
			rest = rest[at:]
			if plain, _ := decoder.DecodeAll(rest, nil); bytes.Contains(plain, []byte(word)) {
				found[place] = true
			}
		}
		if bytes.Contains(data, []byte(word)) {
			found[place] = true
		}
	}

	store, prefix := c.objects(t)
	for key, err := range store.List(t.Context(), prefix) {
		noError(t, err)
		data, err := store.Get(t.Context(), key, 0, -1)
		if !errors.Is(err, objstore.ErrNotFound) {
			noError(t, err)
		}
		search("objects", []byte(key))
		search("objects", data)
	}

	names, client := c.kafka(t)
	topics, err := kadm.NewClient(client).ListTopics(t.Context())
	noError(t, err)
	if !topics.Has(names.DeadLetters()) {
		t.Errorf("the dead letters are not among %v", topics.Names())
	}
	for _, topic := range topics.Names() {
		if name, ours := strings.CutPrefix(topic, string(names)); ours {
			for _, record := range c.records(t, func(kafka.Names) string { return topic }) {
				search("topic "+name, record.Key)
				search("topic "+name, record.Value)
				for _, header := range record.Headers {
					search("topic "+name, header.Value)
				}
			}
		}
	}

	tables := c.sql(`SELECT name FROM system.tables
		WHERE database = currentDatabase() AND engine LIKE '%MergeTree'
		AND name IN (SELECT table FROM system.columns WHERE database = currentDatabase() AND name = 'project_id')`)
	for _, table := range tables {
		search("table "+table, []byte(strings.Join(c.sql("SELECT * FROM "+table+" WHERE $mine"), "\n")))
	}

	for _, node := range c.nodes {
		search("log", []byte(node.Log()))
		search("metrics", fetch(t, "GET", node.AdminURL+"/metrics", nil).body)
	}
	if c.embedded != nil {
		// This reaches ClickHouse's own logs. Its parts come and go meanwhile.
		noError(t, filepath.WalkDir(string(c.embedded.Dir), func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.Type().IsRegular() {
				data, _ := os.ReadFile(path)
				search("files", data)
			}
			return nil
		}))
	}
	return slices.Sorted(maps.Keys(found))
}

func wantPlaces(t *testing.T, got []string, want ...string) {
	t.Helper()
	for _, place := range want {
		if !slices.Contains(got, place) {
			t.Errorf("%s is not among %q", place, got)
		}
	}
}

//go:build !quick

package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/embedded/broker"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a broker and a bucket.
type site struct {
	*testing.T
	cluster *kafka.Cluster
	client  *kgo.Client
	store   raw.Store
}

func newSite(t *testing.T) *site {
	t.Parallel()
	queue, err := broker.Start(t.TempDir(), "secret", quiet)
	must(t, err)
	t.Cleanup(queue.Close)
	s := &site{T: t}
	config := kafka.Config{Brokers: []string{queue.Address()}, Prefix: "t.", DialEmbedded: broker.Dialer("secret")}
	s.cluster, err = kafka.Open(config, quiet)
	must(t, err)
	s.client, err = s.cluster.Client()
	must(t, err)
	t.Cleanup(s.client.Close)
	s.store.Objects, err = objstore.OpenDir(t.TempDir())
	must(t, err)
	s.createTopic()
	return s
}

func (s *site) createTopic() {
	_, err := kadm.NewClient(s.client).CreateTopic(s.Context(), 1, 1, nil, s.cluster.Catalog())
	must(s.T, err)
}

func (s *site) remake() {
	_, err := kadm.NewClient(s.client).DeleteTopic(s.Context(), s.cluster.Catalog())
	must(s.T, err)
	s.createTopic()
}

// trim deletes the records before an offset, or all for -1.
func (s *site) trim(offset int64) {
	cuts := kadm.Offsets{}
	cuts.AddOffset(s.cluster.Catalog(), 0, offset, -1)
	answers, err := kadm.NewClient(s.client).DeleteRecords(s.Context(), cuts)
	must(s.T, errors.Join(err, answers.Error()))
}

func (s *site) tryOpen(store raw.Store) (*Catalog, error) {
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	c, err := Open(ctx, s.cluster, store, quiet)
	if err == nil {
		s.Cleanup(c.Close)
	}
	return c, err
}

func (s *site) open() *Catalog {
	s.Helper()
	c, err := s.tryOpen(s.store)
	must(s.T, err)
	return c
}

func (s *site) snapshots() (keys []string) {
	for key, err := range s.store.Objects.List(s.Context(), s.store.Folder(snapshotArea)) {
		must(s.T, err)
		keys = append(keys, key)
	}
	return keys
}

func TestNoChangeIsLostWithTheTopic(t *testing.T) {
	for name, lose := range map[string]func(*site){
		"emptied": func(s *site) { s.trim(-1) }, "trimmed": func(s *site) { s.trim(3) }, "made again": (*site).remake,
	} {
		t.Run(name, func(t *testing.T) {
			s, ctx := newSite(t), t.Context()
			running := s.open()
			must(t, running.Projects.PutAll(ctx, map[string]Project{"kept": {ID: "kept"}, "gone": {ID: "gone"}}))
			good, secret, err := running.CreateKey(ctx, "kept", KeyRequest{})
			must(t, err)
			revoked, _, err := running.CreateKey(ctx, "kept", KeyRequest{})
			must(t, err)
			_, err = running.RevokeKey(ctx, revoked.PublicKey)
			must(t, errors.Join(err, running.Projects.Delete(ctx, "gone")))

			lose(s)
			if _, err := s.tryOpen(raw.Store{}); !errors.Is(err, ErrNoBucket) {
				t.Errorf("without the bucket: %v", err)
			}
			restored := s.open()
			_, _, err = restored.Authenticate(ctx, Credentials{Public: good.PublicKey, Secret: secret})
			must(t, err)
			_, _, err = restored.Authenticate(ctx, Credentials{Public: revoked.PublicKey, PublicOnly: true})
			if !errors.Is(err, ErrBadKey) || restored.ProjectCount() != 1 {
				t.Errorf("the revoked key gives %v, and there are %d projects", err, restored.ProjectCount())
			}

			_, err = restored.RevokeKey(ctx, good.PublicKey)
			must(t, errors.Join(err, running.Sync(ctx)))
			if key, _ := running.Keys.Get(good.PublicKey); key.RevokedAt == nil {
				t.Error("a process that ran through the loss misses a later change")
			}
			if _, err := s.tryOpen(raw.Store{}); !errors.Is(err, ErrNoBucket) {
				t.Errorf("without the bucket, after a change: %v", err)
			}
			data, err := s.store.Objects.Get(ctx, s.snapshots()[0], 0, -1)
			must(t, err)
			if text, err := snapshotDecoder.DecodeAll(data, nil); err != nil || strings.Contains(string(text), secret) {
				t.Errorf("the snapshot holds the secret, or cannot be read: %v", err)
			}
		})
	}
}

func TestConcurrentWritersConverge(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	writers := []*Catalog{s.open(), s.open(), s.open()}
	var writing sync.WaitGroup
	for w, writer := range writers {
		writing.Go(func() {
			for i := range 8 {
				own := fmt.Sprint(w, "-", i)
				if err := writer.Projects.PutAll(ctx, map[string]Project{own: {}, "shared": {Name: own}}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writing.Wait()
	must(t, writers[0].Sync(ctx))
	want, _ := writers[0].Projects.Get("shared")
	s.remake()
	restored := s.open()
	if got, _ := restored.Projects.Get("shared"); got.Name != want.Name || restored.ProjectCount() != 25 {
		t.Errorf("%d projects, and the shared one is %q, not %q", restored.ProjectCount(), got.Name, want.Name)
	}
	if keys := s.snapshots(); len(keys) != 1 {
		t.Errorf("the bucket has %v", keys)
	}
}

func TestATopicOfTheReleasedVersionGetsIntoTheBucket(t *testing.T) {
	s := newSite(t)
	// The second writer's clock is behind, and its record still stands.
	for i, name := range []string{"first", "second"} {
		entry := avro.CatalogEntry{Kind: "project", ID: "p", Value: `{"name": "` + name + `"}`}
		record := &kgo.Record{
			Topic: s.cluster.Catalog(), Timestamp: time.Now().Add(time.Duration(1-2*i) * time.Minute),
			Value: avro.CatalogEntries.Append(nil, &entry),
		}
		must(t, kafka.Send(s.client, record)(t.Context()))
	}
	reader, err := s.tryOpen(raw.Store{})
	must(t, err)
	if err := reader.Projects.Delete(t.Context(), "p"); !errors.Is(err, ErrNoBucket) {
		t.Errorf("a change without the bucket: %v", err)
	}
	s.open().Close()
	s.remake()
	restored := s.open()
	if got, _ := restored.Projects.Get("p"); got.Name != "second" {
		t.Errorf("got %+v", got)
	}
	must(t, restored.Projects.Put(t.Context(), "p", Project{Name: "third"}))
	if got, _ := s.open().Projects.Get("p"); got.Name != "third" {
		t.Errorf("a change does not outrank a version from a clock that was ahead: %+v", got)
	}
}

func TestProgressStaysOutOfTheBucket(t *testing.T) {
	s := newSite(t)
	c := s.open()
	must(t, c.GrowPartitionCount(t.Context(), 2))
	before := s.snapshots()
	for i := range int64(5) {
		must(t, c.Replays.Put(t.Context(), "r", Replay{Events: i}))
	}
	must(t, c.Save(t.Context()))
	if after := s.snapshots(); len(after) != 1 || after[0] != before[0] {
		t.Errorf("the snapshots were %v, and are %v", before, after)
	}
}

func TestHalfACatalogIsRefused(t *testing.T) {
	s := newSite(t)
	c := s.open()
	must(t, errors.Join(c.GrowPartitionCount(t.Context(), 2), c.GrowPartitionCount(t.Context(), 3)))
	c.Close()
	s.trim(1)
	must(t, s.store.Objects.Delete(t.Context(), s.snapshots()...))
	if _, err := s.tryOpen(s.store); err == nil || !strings.Contains(err.Error(), "tracefold migrate") {
		t.Errorf("got %v", err)
	}
}

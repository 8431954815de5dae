//go:build !quick

package catalog

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// hookedTopic runs a function, once, at the moments in which another process can come between.
type hookedTopic struct {
	Topic
	beforeAppend, afterEnd atomic.Pointer[func()]
	// delay holds up the follower while it is locked.
	delay sync.Mutex
}

func runOnce(hook *atomic.Pointer[func()]) {
	if f := hook.Swap(nil); f != nil {
		(*f)()
	}
}

func (t *hookedTopic) Append(ctx context.Context, records []*kgo.Record) error {
	runOnce(&t.beforeAppend)
	return t.Topic.Append(ctx, records)
}

func (t *hookedTopic) End(ctx context.Context) (int64, error) {
	defer runOnce(&t.afterEnd)
	return t.Topic.End(ctx)
}

func (t *hookedTopic) Follow(ctx context.Context, offset int64, f func([]*kgo.Record) error) error {
	return t.Topic.Follow(ctx, offset, func(records []*kgo.Record) error {
		t.delay.Lock()
		defer t.delay.Unlock()
		return f(records)
	})
}

func (s *site) openHooked() (*Catalog, *hookedTopic) {
	client, err := s.cluster.Client()
	must(s.T, err)
	topic := &hookedTopic{Topic: kafkaTopic{s.cluster, client}}
	c, err := OpenTopic(s.Context(), topic, s.store, quiet)
	must(s.T, err)
	s.Cleanup(c.Close)
	return c, topic
}

func errorOf[T any](_ T, err error) error { return err }

func TestNothingComesBetweenACheckAndItsWrite(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	other := s.open()
	c, topic := s.openHooked()
	meanwhile := func(change func() error) { topic.beforeAppend.Store(new(func() { must(t, change()) })) }

	meanwhile(func() error { return errorOf(other.CreateProject(ctx, "first", "shop", "acme")) })
	if _, err := c.CreateProject(ctx, "second", "Shop", "ACME"); !errors.Is(err, ErrTaken) {
		t.Errorf("a second project of one name: %v", err)
	}

	meanwhile(func() error { return errorOf(other.MoveProject(ctx, "first", "buyer")) })
	project, err := c.EditProject(ctx, "first", ProjectEdit{Name: new("store")})
	if err != nil || project.Name != "store" || project.Organization.Name != "buyer" {
		t.Errorf("a rename during a move gives %+v, %v", project, err)
	}

	meanwhile(func() error { return errorOf(other.ChangeTenant(ctx, "first", func(t *Tenant) { t.Paused = true })) })
	tenant, err := c.ChangeTenant(ctx, "first", func(t *Tenant) { t.Quota = 5 })
	if err != nil || tenant != (Tenant{Paused: true, Quota: 5}) {
		t.Errorf("a quota during a pause gives %+v, %v", tenant, err)
	}

	meanwhile(func() error { return other.Deletions.Projects.Put(ctx, "first", time.Now()) })
	if _, _, err := c.CreateKey(ctx, "first", KeyRequest{}); !errors.Is(err, ErrNotFound) {
		t.Errorf("a key during a deletion: %v", err)
	}

	// The records that did not count are still in the topic.
	reader, err := s.tryOpen(raw.Store{})
	must(t, err)
	if reader.ProjectCount() != 1 || reader.Keys.Len() != 0 || reader.Tenant("first") != tenant {
		t.Errorf("a new process has %+v and %+v", reader.Projects.All(), reader.Keys.All())
	}
}

// readAsFirstRelease returns the value of each item's last record, whether that is void or not.
func readAsFirstRelease(t *testing.T, c *Catalog) map[itemKey]string {
	end, err := c.topic.End(t.Context())
	must(t, err)
	values := map[itemKey]string{}
	err = c.topic.Follow(t.Context(), 0, func(records []*kgo.Record) error {
		for _, record := range records {
			var entry avro.CatalogEntry
			must(t, avro.CatalogEntries.Decode(record.Value, &entry))
			values[itemKey{entry.Kind, entry.ID}] = entry.Value
			if record.Offset == end-1 {
				return errFound
			}
		}
		return nil
	})
	if !errors.Is(err, errFound) {
		t.Fatal(err)
	}
	return values
}

func TestTheFirstReleaseKeepsNothingOfARefusedChange(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	other := s.open()
	c, topic := s.openHooked()
	must(t, errors.Join(errorOf(c.CreateProject(ctx, "p", "p", "a")), errorOf(c.CreateProject(ctx, "q", "q", "b"))))

	chosen := KeyRequest{PublicKey: "pk-lf-chosen", SecretKey: "sk-lf-0123456789abcdef"}
	topic.beforeAppend.Store(new(func() {
		_, _, err := other.CreateKey(ctx, "q", chosen)
		must(t, err)
	}))
	if _, _, err := c.CreateKey(ctx, "p", chosen); !errors.Is(err, ErrTaken) {
		t.Errorf("a second key of one id: %v", err)
	}
	topic.beforeAppend.Store(new(func() { must(t, other.Projects.Delete(ctx, "p")) }))
	if _, err := c.EditProject(ctx, "p", ProjectEdit{Name: new("back")}); !errors.Is(err, ErrNotFound) {
		t.Errorf("a rename during a deletion: %v", err)
	}

	values := readAsFirstRelease(t, c)
	if key := values[itemKey{"key", chosen.PublicKey}]; !strings.Contains(key, `"projectId":"q"`) {
		t.Errorf("the key has changed hands: %s", key)
	}
	if project := values[itemKey{"project", "p"}]; project != "" {
		t.Errorf("the project is back: %s", project)
	}
}

func TestMetadataThatWasTakenHindersNoLaterChange(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	c := s.open()
	// JSON's encoder writes six bytes for an ampersand.
	metadata := fmt.Appendf(nil, `{"url":%q}`, strings.Repeat("&", maxMetadataBytes/2))
	project, err := c.CreateProjectIn(ctx, Organization{ID: "o"}, ProjectEdit{Name: new("shop"), Metadata: metadata})
	must(t, err)
	must(t, errorOf(c.EditProject(ctx, project.ID, ProjectEdit{Name: new("store")})))
}

func TestANameIsTheSameHoweverItsAccentsAreEncoded(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	c := s.open()
	const composed, decomposed = "Caf\u00e9", "cafe\u0301"
	first, err := c.CreateProject(ctx, "first", composed, composed)
	must(t, err)
	if _, err := c.CreateProject(ctx, "second", decomposed, decomposed); !errors.Is(err, ErrTaken) {
		t.Errorf("a second project of one name: %v", err)
	}
	must(t, errorOf(c.FindProject(decomposed)))

	// The first release has made a namesake.
	must(t, c.Projects.Put(ctx, "twin", Project{ID: "twin", Name: decomposed, Organization: first.Organization}))
	must(t, errorOf(c.EditProject(ctx, "twin", ProjectEdit{Name: new(decomposed), Metadata: []byte(`{}`)})))
}

func TestBusyWritersLoseNoChange(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	writers := []*Catalog{s.open(), s.open(), s.open()}
	must(t, errorOf(writers[0].CreateProject(ctx, "p", "p", "acme")))
	var writing sync.WaitGroup
	for i := range 30 {
		writing.Go(func() {
			if _, err := writers[i%3].ChangeTenant(ctx, "p", func(t *Tenant) { t.Quota++ }); err != nil {
				t.Error(err)
			}
		})
	}
	writing.Wait()
	s.remake()
	if got := s.open().Tenant("p").Quota; got != 30 {
		t.Errorf("30 increments gave %v", got)
	}
}

func TestANewKeyWorksBehindAnOlderSync(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	other := s.open()
	must(t, errorOf(other.CreateProject(ctx, "p", "p", "acme")))
	c, topic := s.openHooked()

	// A sync has learnt where the topic ends, and is still under way when the key is made and used.
	stalled, proceed := make(chan struct{}), make(chan struct{})
	topic.afterEnd.Store(new(func() {
		close(stalled)
		<-proceed
	}))
	var older sync.WaitGroup
	older.Go(func() { _ = c.SyncProjects() })
	<-stalled
	topic.delay.Lock()
	key, secret, err := other.CreateKey(ctx, "p", KeyRequest{})
	time.AfterFunc(50*time.Millisecond, func() { close(proceed) })
	time.AfterFunc(100*time.Millisecond, topic.delay.Unlock)
	must(t, err)
	_, _, err = c.Authenticate(ctx, Credentials{Public: key.PublicKey, Secret: secret})
	must(t, err)
	older.Wait()
}

func TestAKeyExpires(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	c := s.open()
	must(t, errorOf(c.CreateProject(ctx, "p", "p", "acme")))
	key, secret, err := c.CreateKey(ctx, "p", KeyRequest{ExpiresAt: new(time.Now().Add(time.Hour))})
	must(t, err)
	given := Credentials{Public: key.PublicKey, Secret: secret}
	_, _, err = c.Authenticate(ctx, given)
	must(t, err)
	key.ExpiresAt = new(time.Now())
	must(t, c.Keys.Put(ctx, key.PublicKey, key))
	if _, _, err := c.Authenticate(ctx, given); !errors.Is(err, ErrBadKey) {
		t.Errorf("an expired key gives %v", err)
	}
}

func TestUsesAreWrittenRarelyAndNeverGoBack(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	first, second := s.open(), s.open()
	key, _, err := first.CreateOrganizationKey(ctx, "acme", KeyRequest{})
	must(t, errors.Join(err, second.Sync(ctx)))
	before, err := first.topic.End(ctx)
	must(t, err)

	// Both processes see a use every 10 seconds for 5 minutes, and a third is slow to tell of the first.
	began := time.Now()
	slow := s.open()
	slow.noteUse(key.PublicKey, began)
	for i := range 31 {
		at := began.Add(time.Duration(i) * 10 * time.Second)
		first.noteUse(key.PublicKey, at)
		second.noteUse(key.PublicKey, at)
		must(t, errors.Join(first.SaveUses(ctx), second.SaveUses(ctx)))
	}
	must(t, slow.SaveUses(ctx))
	after, err := first.topic.End(ctx)
	must(t, errors.Join(err, first.Save(ctx)))
	s.remake()
	if last := s.open().LastUse(key.PublicKey); after-before != 5 || !last.Equal(began.Add(280*time.Second)) {
		t.Errorf("%d records say that the last use was after %v", after-before, last.Sub(began))
	}
}

// weighingStore counts the bytes that are put.
type weighingStore struct {
	objstore.Store
	bytes atomic.Int64
}

func (s *weighingStore) Put(ctx context.Context, key string, data []byte) error {
	text, err := snapshotDecoder.DecodeAll(data, nil)
	s.bytes.Add(int64(len(text)))
	return errors.Join(err, s.Store.Put(ctx, key, data))
}

func TestAChangeDoesNotWriteTheWholeCatalog(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	scale := &weighingStore{Store: new(objstore.Memory)}
	s.store.Objects = scale
	c := s.open()
	const old, changes = 5000, 63
	projects := map[string]Project{}
	for i := range old {
		projects[fmt.Sprint("old-", i)] = Project{}
	}
	must(t, c.Projects.PutAll(ctx, projects))
	whole := scale.bytes.Swap(0)
	for i := range changes {
		must(t, c.Projects.Put(ctx, fmt.Sprint("new-", i), Project{}))
	}
	// The periodic save may come in between, and write the whole once.
	if written, left := scale.bytes.Load(), len(s.snapshots()); written > 2*whole || left > 1+bits.Len(changes) {
		t.Errorf("the changes wrote %d bytes to a catalog of %d, and left %d snapshots", written, whole, left)
	}
	c.Close()
	s.remake()
	if got := s.open().ProjectCount(); got != old+changes || len(s.snapshots()) != 1 {
		t.Errorf("the bucket has %d projects in %v", got, s.snapshots())
	}
}

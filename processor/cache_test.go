package processor

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/internal/rules/entity"
)

type sizedState struct {
	entity.State
	bytes int
}

func (s sizedState) Info() entity.Info { return entity.Info{Bytes: s.bytes} }
func (s sizedState) Settle() bool      { return true }

func TestTheCacheEvictsOnlyWhatIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(250, prometheus.NewGauge(prometheus.GaugeOpts{Name: "bytes"}))
		pin := func(id string, bytes int) *entry {
			e := c.pin(cacheKey{Key: entity.Key{ID: id}})
			e.state = sizedState{bytes: bytes}
			c.resize([]*job{{entry: e}})
			return e
		}
		want := func(when string, ids ...string) {
			t.Helper()
			for _, id := range ids {
				if c.entries[cacheKey{Key: entity.Key{ID: id}}] == nil {
					t.Errorf("%s, %s is not cached", when, id)
				}
			}
			if len(c.entries) != len(ids) {
				t.Errorf("%s, %d entities are cached", when, len(c.entries))
			}
		}
		first, second, third := pin("a", 100), pin("b", 100), pin("c", 100)
		want("while all are pinned", "a", "b", "c")

		pin("a", 100)
		c.release([]*entry{first, second, third})
		want("while a later batch has the oldest", "a", "c")

		c.release([]*entry{first, pin("huge", 1000)})
		want("after an entity above the limit", "huge")

		time.Sleep(idleLimit + time.Second)
		if e := c.pin(cacheKey{Key: entity.Key{ID: "huge"}}); e.state != nil || c.bytes != 0 {
			t.Errorf("an idle entity has kept its state, and the cache has %d bytes", c.bytes)
		}
	})
}

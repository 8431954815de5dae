package processor

import (
	"container/list"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/internal/rules/entity"
)

// idleLimit is how long an unused entity stays cached. The next event after that sees what others have done to its row.
const idleLimit = 2 * time.Minute

// cacheKey includes the ownership, so that a partition that comes back to us starts with nothing cached.
type cacheKey struct {
	owner *ownership
	entity.Key
}

// entry is a cached entity. While it is pinned, only the batch that is being handled uses state, finishing and early.
type entry struct {
	key cacheKey
	// state is nil until it has been looked up.
	state entity.State
	// finishing, if set, is closed once the last drafts that went to the background have been queued for Kafka.
	finishing chan struct{}
	// early are the last pointers that came before a trace's root.
	early []earlyPointer

	// The cache's mutex guards the rest.
	pins, bytes int
	// spoiled says that the state must not be used again.
	spoiled     bool
	idleSince   time.Time
	idleElement *list.Element
}

// cache keeps entities between batches. An entity whose rows are not stored yet is pinned, because a lookup would miss
// those rows; the bytes in flight bound the pinned entities. The others are evicted, the longest idle first.
type cache struct {
	limit int
	gauge prometheus.Gauge

	mu      sync.Mutex
	entries map[cacheKey]*entry
	idle    list.List
	bytes   int
}

func newCache(limit int, gauge prometheus.Gauge) *cache {
	return &cache{limit: limit, gauge: gauge, entries: map[cacheKey]*entry{}}
}

// pin returns the entry of a key, which stays in the cache until it is released.
func (c *cache) pin(key cacheKey) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e != nil && e.pins == 0 && time.Since(e.idleSince) > idleLimit {
		c.evict(e)
		e = nil
	}
	if e == nil {
		// The key's text lies in a fetched batch, which the cache must not keep alive.
		key.ProjectID = strings.Clone(key.ProjectID)
		key.Kind = strings.Clone(key.Kind)
		key.ID = strings.Clone(key.ID)
		e = &entry{key: key}
		c.entries[key] = e
	} else if e.pins == 0 {
		c.idle.Remove(e.idleElement)
	}
	e.pins++
	return e
}

// resize takes note of what the jobs have added to their states, and returns the size of the cache.
func (c *cache) resize(jobs []*job) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, j := range jobs {
		c.measure(j.entry)
	}
	c.trim()
	return c.bytes
}

// release unpins the entries of a batch whose rows are stored.
func (c *cache) release(entries []*entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for _, e := range entries {
		e.pins--
		if e.pins > 0 {
			continue
		}
		e.finishing = nil
		e.idleSince = now
		e.idleElement = c.idle.PushBack(e)
		if e.state != nil && !e.spoiled && e.state.Settle() {
			c.measure(e)
		} else {
			c.evict(e)
		}
	}
	c.trim()
	c.gauge.Set(float64(c.bytes))
}

// spoil has a pinned entry's state dropped once no batch has it pinned.
func (c *cache) spoil(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.spoiled = true
}

// renew reports whether a job may use the entry that it has pinned. It drops a spoiled state, but only once no other
// batch has the entry pinned, because a lookup would miss that batch's rows.
func (c *cache) renew(e *entry) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.spoiled && e.pins == 1 {
		e.spoiled = false
		e.state = nil
		e.finishing = nil
	}
	return !e.spoiled
}

func (c *cache) measure(e *entry) {
	bytes := e.state.Info().Bytes + len(e.key.ID)
	c.bytes += bytes - e.bytes
	e.bytes = bytes
}

// trim spares the entity that was used last, so that a merged row which is larger than the cache is not read for every
// batch.
func (c *cache) trim() {
	for c.idle.Len() > 0 {
		oldest := c.idle.Front().Value.(*entry)
		overLimit := c.bytes > c.limit && c.idle.Len() > 1
		if !overLimit && time.Since(oldest.idleSince) <= idleLimit {
			return
		}
		c.evict(oldest)
	}
}

func (c *cache) evict(e *entry) {
	c.idle.Remove(e.idleElement)
	delete(c.entries, e.key)
	c.bytes -= e.bytes
}

package processor

import (
	"container/list"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/rules/entity"
)

// idleLimit is how long an unused entity stays. After it, the next event sees what others have done to the row.
const idleLimit = 2 * time.Minute

// cacheKey includes the ownership, so that a partition that comes back starts with nothing.
type cacheKey struct {
	owner *ownership
	entity.Key
}

// entry is a cached entity. While it is pinned, the batch that is being handled owns state and finishing.
type entry struct {
	key cacheKey
	// state is nil until it has been looked up.
	state entity.Entity
	// finishing, if set, is closed once the entity's last slow outputs have been queued for Kafka.
	finishing chan struct{}
	// linked says that these are the spans of a trace with dataset run items.
	linked bool

	// The cache's mutex guards the rest.
	pins, size int
	idleSince  time.Time
	idle       *list.Element
}

// cache keeps entities between batches. One whose rows are not stored yet is pinned, because a lookup would miss
// them; the bytes in flight bound those. The others are evicted, longest idle first.
type cache struct {
	limit int

	mu      sync.Mutex
	entries map[cacheKey]*entry
	idle    list.List
	bytes   int
}

func newCache(limit int) *cache {
	return &cache{limit: limit, entries: map[cacheKey]*entry{}}
}

func (c *cache) pin(key cacheKey) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e != nil && e.pins == 0 && time.Since(e.idleSince) > idleLimit {
		c.evict(e)
		e = nil
	}
	if e == nil {
		// The key's text lies in a fetched batch, which it must not keep alive.
		key.ProjectID, key.Kind, key.ID = strings.Clone(key.ProjectID), strings.Clone(key.Kind), strings.Clone(key.ID)
		e = &entry{key: key}
		c.entries[key] = e
	} else if e.pins == 0 {
		c.idle.Remove(e.idle)
	}
	e.pins++
	return e
}

// resize takes note of what jobs have added, and returns the cache's size.
func (c *cache) resize(jobs []*job) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, j := range jobs {
		c.measure(j.entry)
	}
	c.trim()
	return c.bytes
}

// release unpins the entries of a batch whose rows are stored, and returns the cache's size.
func (c *cache) release(entries []*entry) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for _, e := range entries {
		if e.pins--; e.pins == 0 {
			keep := e.state.Settle()
			c.measure(e)
			e.finishing, e.idleSince, e.idle = nil, now, c.idle.PushBack(e)
			if !keep {
				c.evict(e)
			}
		}
	}
	c.trim()
	return c.bytes
}

func (c *cache) measure(e *entry) {
	size := e.state.Size() + len(e.key.ID)
	c.bytes += size - e.size
	e.size = size
}

// trim spares the entity that was used last, so that one larger than the cache is not read again for every batch.
func (c *cache) trim() {
	for c.idle.Len() > 0 {
		oldest := c.idle.Front().Value.(*entry)
		if (c.bytes <= c.limit || c.idle.Len() == 1) && time.Since(oldest.idleSince) <= idleLimit {
			return
		}
		c.evict(oldest)
	}
}

func (c *cache) evict(e *entry) {
	c.idle.Remove(e.idle)
	delete(c.entries, e.key)
	c.bytes -= e.size
}

package catalog

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
)

const (
	// useSaveInterval is how long a process gathers the uses of keys.
	useSaveInterval = 2 * time.Second
	// The topic keeps every record. So a key's use is written again only after a spacing, which grows with the number
	// of keys from the least to the most.
	useSpacingPerKey = 10 * time.Second
	leastUseSpacing  = time.Minute
	mostUseSpacing   = time.Hour
)

// keyUses holds when keys were last used, by public key. That is no field of Key, whose write could undo a revocation.
type keyUses struct {
	saved *Table[time.Time]

	mu      sync.Mutex
	pending map[string]time.Time
}

// LastUse returns when a key was last used, to within the spacing, or nil if no use is known.
func (c *Catalog) LastUse(publicKey string) *time.Time {
	if at, used := c.uses.saved.Get(publicKey); used {
		return &at
	}
	return nil
}

func (c *Catalog) isUseDue(publicKey string, at time.Time) bool {
	spacing := min(max(time.Duration(c.Keys.Len())*useSpacingPerKey, leastUseSpacing), mostUseSpacing)
	saved, _ := c.uses.saved.Get(publicKey)
	return at.After(saved.Add(spacing))
}

// noteUse calls no server.
func (c *Catalog) noteUse(publicKey string, at time.Time) {
	if !c.isUseDue(publicKey, at) {
		return
	}
	c.uses.mu.Lock()
	defer c.uses.mu.Unlock()
	c.uses.pending[publicKey] = at.UTC()
}

// SaveUses tells all processes of the uses that this one has noted. The bucket gets them with the next save.
func (c *Catalog) SaveUses(ctx context.Context) error {
	c.uses.mu.Lock()
	noted := maps.Clone(c.uses.pending)
	c.uses.mu.Unlock()
	if len(noted) == 0 {
		return nil
	}
	// Another process may have written the same keys' uses meanwhile.
	if err := c.Sync(ctx); err != nil {
		return err
	}
	due := map[string]time.Time{}
	for publicKey, at := range noted {
		if _, exists := c.Keys.Get(publicKey); exists && c.isUseDue(publicKey, at) {
			due[publicKey] = at
		}
	}
	entries, err := c.uses.saved.entriesOf(due)
	if err == nil && len(entries) > 0 {
		err = c.append(ctx, entries)
	}
	if err != nil {
		return err
	}
	c.uses.mu.Lock()
	defer c.uses.mu.Unlock()
	maps.DeleteFunc(c.uses.pending, func(publicKey string, at time.Time) bool { return at.Equal(noted[publicKey]) })
	return nil
}

// KeepUsesSaved calls SaveUses at intervals, and once more when ctx has ended.
func (c *Catalog) KeepUsesSaved(ctx context.Context) {
	for running := true; running; {
		running = pace.Sleep(ctx, useSaveInterval)
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), useSaveInterval)
		if err := c.SaveUses(limited); err != nil {
			c.log.Debug("cannot save when keys were used, will try again", "error", err)
		}
		cancel()
	}
}

package catalog

import (
	"context"
	"slices"
	"time"
)

// Feed is the settings of the feed. They hold for the whole installation, so that no process leaves its rows out.
type Feed struct {
	// Encoding is empty while the feed is off.
	Encoding string `json:"encoding,omitempty"`
	// Fields are the field groups that have been asked for.
	Fields []string `json:"fields,omitempty"`
	// Retention is how long the feed's records are kept, also after it has been switched off.
	// It is zero if the feed has never been on.
	Retention time.Duration `json:"retention,omitempty"`
	// OffSince is when the feed was switched off. It is zero while the feed is on, and if it has never been.
	OffSince time.Time `json:"offSince,omitzero"`
}

// leastReach allows for a stage that has been behind for longer than a short retention.
const leastReach = 7 * 24 * time.Hour

// Reach returns how far back the records that a consumer lacks can be made again, after Kafka has been lost or the
// feed has been off. The places from which rows were removed are kept for that long.
func (f Feed) Reach() time.Duration { return max(f.Retention, leastReach) }

// NeedsRemovals reports whether the places from which rows are removed must be kept. That goes on for a while after
// the feed is switched off, because no table can name those rows if it is switched on again.
func (f Feed) NeedsRemovals(now time.Time) bool { return f.IsOn() || now.Sub(f.OffSince) < f.Reach() }

// IsOn reports whether rows are to be published.
func (f Feed) IsOn() bool { return f.Encoding != "" }

// Equal reports whether two settings ask for the same.
func (f Feed) Equal(other Feed) bool {
	return f.Encoding == other.Encoding && slices.Equal(f.Fields, other.Fields) && f.Retention == other.Retention
}

// Feed returns the settings of the feed.
func (c *Catalog) Feed() Feed {
	settings, _ := c.feed.Get("all")
	return settings
}

// SetFeed replaces the settings of the feed. Its topics must exist before it is switched on.
func (c *Catalog) SetFeed(ctx context.Context, settings Feed) error {
	return c.feed.Put(ctx, "all", settings)
}

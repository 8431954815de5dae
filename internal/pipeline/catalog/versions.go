package catalog

import (
	"time"

	"github.com/tracefold/tracefold/avro"
)

// itemKey identifies one item of the catalog.
type itemKey struct{ kind, id string }

// versioned is the value of an item, which is empty once the item has been removed.
type versioned struct {
	value string
	// version is a time in milliseconds, and grows with each write to the item.
	version int64
}

// outranks is a total order, so copies that have met the same writes agree, in whatever order they met them.
func (v versioned) outranks(other versioned) bool {
	if v.version != other.version {
		return v.version > other.version
	}
	return v.value > other.value
}

// versions merges what the topic and the bucket say of each item. The highest version wins.
type versions struct {
	items map[itemKey]versioned
	// inTopic holds the version of each item's last record, among those that have been read since the topic's start.
	inTopic map[itemKey]int64
}

func newVersions() versions {
	return versions{items: map[itemKey]versioned{}, inTopic: map[itemKey]int64{}}
}

// ofRecord returns the version of the topic's next record. It is the record's time, raised if need be above that of
// the item's record before it, so that the topic's order decides whatever the writers' clocks say.
func (v *versions) ofRecord(entry avro.CatalogEntry, at time.Time) versioned {
	key := itemKey{entry.Kind, entry.ID}
	v.inTopic[key] = max(at.UnixMilli(), v.inTopic[key]+1)
	return versioned{entry.Value, v.inTopic[key]}
}

// merge keeps a value if it outranks the known one, and reports whether it does.
func (v *versions) merge(key itemKey, value versioned) bool {
	if !value.outranks(v.items[key]) {
		return false
	}
	v.items[key] = value
	return true
}

// timeFor returns the time to give a new record, so that it also outranks a value that only the bucket has.
func (v *versions) timeFor(entry avro.CatalogEntry, now time.Time) time.Time {
	return time.UnixMilli(max(now.UnixMilli(), v.items[itemKey{entry.Kind, entry.ID}].version+1))
}

// topicLacksSome reports whether some item is newer than the topic says.
func (v *versions) topicLacksSome() bool {
	for key, item := range v.items {
		if item.version > v.inTopic[key] {
			return true
		}
	}
	return false
}

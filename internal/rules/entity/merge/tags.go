package merge

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// tags is the union of the tags of all events, or of an edit and the events that arrived after it.
type tags struct {
	set  map[string]struct{}
	size int
	// editedAt is the time of the last edit, or 0.
	editedAt number
}

func (c *tags) add(tag string) {
	if _, has := c.set[tag]; has {
		return
	}
	if c.set == nil {
		c.set = map[string]struct{}{}
	}
	c.set[strings.Clone(tag)] = struct{}{}
	c.size += entryOverhead + len(tag)
}

// column returns the tags in JavaScript's order, which is by UTF-16 code unit.
func (c *tags) column() []string {
	return slices.SortedFunc(maps.Keys(c.set), func(a, b string) int {
		for i := range min(len(a), len(b)) {
			if a[i] != b[i] {
				return cmp.Compare(utf16Rank(a[i]), utf16Rank(b[i]))
			}
		}
		return cmp.Compare(len(a), len(b))
	})
}

// utf16Rank orders the bytes of UTF-8 as UTF-16 would order their text. The two differ only in that U+E000 to U+FFFF,
// whose first bytes are 0xEE and 0xEF, come after the surrogate pairs.
func utf16Rank(c byte) int {
	if c == 0xEE || c == 0xEF {
		return int(c) + 0x100
	}
	return int(c)
}

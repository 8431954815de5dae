package modelcall

import (
	_ "embed"
	"strconv"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Entry is one stored piece of an Index. Its name says which of Node, Peers and Children it uses. Its size is bounded.
type Entry struct {
	// Time is the latest start of a call that the entry knows. A retention removes the entry with that call's row.
	Time  row.Time `col:"time"`
	Node  *node    `col:"node"`
	Peers *peerSet `col:"peers"`
	// Children are the keys of some of a node's children. A node's own entry has the latest, and the earlier ones are
	// in full sheets.
	Children []uint64 `col:"children"`
}

//go:embed entry.avsc
var entrySchema string

// Entries is the codec of an Index's entries.
var Entries = avro.MustCodec[Entry](entrySchema)

// node is a span that reports a call, or that has a child which does.
type node struct {
	SpanID string `col:"span_id"`
	// Call is nil if the span reports no call, or has not come.
	Call *Call `col:"call"`
	// Place is the span's position among its parent's children. Children are only ever appended, so a span that has
	// left a parent and come back is listed twice, and counts only at this position.
	Place int `col:"place"`
	// Sheets counts the full sheets of children.
	Sheets int   `col:"sheets"`
	Tally  tally `col:"tally"`
	// OfParent, OfResponse and OfCounts are what the call repeats of its parent, and of a peer in each of its sets.
	OfParent   Repeats `col:"of_parent"`
	OfResponse Repeats `col:"of_response"`
	OfCounts   Repeats `col:"of_counts"`
	// InFamily and Repeats follow from the fields above. They are stored to tell when they change.
	InFamily Repeats `col:"in_family"`
	Repeats  Repeats `col:"repeats"`
}

// peerSet is the calls that share a peerKey.
type peerSet struct {
	Members []peer `col:"members"`
	// Crowded says that the set has outgrown maxListedPeers. It then lists no members, and never pairs any again.
	Crowded bool `col:"crowded"`
	// Paired says that a member has been found to repeat another.
	Paired bool `col:"paired"`
}

type peer struct {
	Key   uint64 `col:"key"`
	Scope uint64 `col:"scope"`
}

// The names of entries are stored, so their definitions must not change.

const responsePrefix = 'r'

func hex(n uint64) string { return strconv.FormatUint(n, 16) }

func nodeName(key uint64) string { return "n" + hex(key) }

func sheetName(parent uint64, sheet int) string { return "s" + hex(parent) + "." + strconv.Itoa(sheet) }

// peerSetNames returns the names of the sets that a call is in.
func (c *Call) peerSetNames() []string {
	if c == nil {
		return nil
	}
	var names []string
	for _, key := range c.peerKeys() {
		if key.response != 0 {
			names = append(names, string(responsePrefix)+hex(key.response))
		} else {
			names = append(names, "c"+hex(key.input)+"."+hex(key.output))
		}
	}
	return names
}

// ofPeerIn returns the field that says what the node repeats of a peer in a set.
func (n *node) ofPeerIn(setName string) *Repeats {
	if setName[0] == responsePrefix {
		return &n.OfResponse
	}
	return &n.OfCounts
}

package modelcall

import (
	"maps"
	"slices"
)

// Index does what Trace does, for a trace whose calls do not fit in memory. It keeps them in small entries that the
// caller stores, and reads only the entries of the calls that are compared. It is used like this:
//
//	index.Set(spanID, call)
//	for names := index.Advance(room); len(names) > 0; names = index.Advance(room) {
//		index.Load(names, lookUp(names))
//	}
//	verdicts := index.TakeVerdicts()
//	store(index.TakeChanges(), index.Backlog())
//
// The changes and the backlog must be stored in one write. If the index is not Settled by then, its memory is full:
// once the write is stored, the caller calls Forget, and advances it further.
type Index struct {
	// entries are those in memory. One that was looked up and not found is empty.
	entries map[string]*Entry
	// isWhole says that nothing is stored which is not in entries.
	isWhole bool
	changed map[string]bool
	// missing are the entries that the current Advance has asked for.
	missing map[string]bool
	// hasProgressed says that some work has been done since the last Forget.
	hasProgressed bool
	// sheetSize is how many children a sheet lists.
	sheetSize int

	// The work that waits, in the order in which it is done.
	updates  queue[string, *Call]
	recounts queue[uint64, *recount]
	pairings queue[string, struct{}]

	verdicts map[string]Repeats
}

// Backlog is the work that the stored entries still call for.
type Backlog struct {
	// Recounts are the keys of the nodes whose children must be compared with them.
	Recounts []uint64 `col:"recounts"`
	// Pairings are the names of the peer sets whose members must be compared.
	Pairings []string `col:"pairings"`
}

// NewIndex returns the index of a trace that has no stored entries.
func NewIndex() *Index {
	x := RestoreIndex(Backlog{})
	x.isWhole = true
	return x
}

// RestoreIndex returns the index of a trace whose entries were stored with the backlog.
func RestoreIndex(backlog Backlog) *Index {
	x := &Index{entries: map[string]*Entry{}, changed: map[string]bool{}, verdicts: map[string]Repeats{}}
	x.sheetSize = sheetSize
	for _, key := range backlog.Recounts {
		x.recounts.put(key, new(recount))
	}
	for _, name := range backlog.Pairings {
		x.pairings.put(name, struct{}{})
	}
	return x
}

// Set gives a span its call, or takes it away if call is nil. It may be repeated, and always leads to a verdict.
func (x *Index) Set(spanID string, call *Call) { x.updates.put(spanID, call) }

// Advance does the work that the entries in memory allow, and returns the names of those that it needs next.
// It asks for about room entries at a time. It returns none once it is Settled, or holds a few times that many.
func (x *Index) Advance(room int) (names []string) {
	x.missing = map[string]bool{}
	for !x.Settled() && len(x.missing) == 0 {
		switch {
		// A recount that has begun has a part of the sum, so no child may change before it ends.
		case x.updates.len() > 0 && !x.isRecounting():
			x.updates.work(x.hasRoom(room), x.update)
		case x.isFull(room):
			return nil
		case x.recounts.len() > 0:
			x.recounts.work(x.hasRoom(room), func(key uint64, r *recount) bool { return x.recount(key, r, room) })
		default:
			x.pairings.work(x.hasRoom(room), func(name string, _ struct{}) bool { return x.pair(name) })
		}
	}
	return slices.Sorted(maps.Keys(x.missing))
}

// hasRoom returns whether Advance may ask for more. It may always ask for what one piece of work needs.
func (x *Index) hasRoom(room int) func() bool {
	return func() bool { return len(x.missing) <= room }
}

func (x *Index) isFull(room int) bool {
	const roundsInMemory = 3
	return x.hasProgressed && !x.isWhole && len(x.entries) > roundsInMemory*room
}

// Settled reports whether all calls have been compared.
func (x *Index) Settled() bool { return x.updates.len()+x.recounts.len()+x.pairings.len() == 0 }

// Load takes the entries that were found for the names that Advance returned.
func (x *Index) Load(names []string, found map[string]*Entry) {
	for _, name := range names {
		x.entries[name] = found[name]
		if found[name] == nil {
			x.entries[name] = new(Entry)
		}
	}
}

// TakeVerdicts returns, by span id, the Repeats that have changed or that Set has asked for since the last call.
func (x *Index) TakeVerdicts() map[string]Repeats {
	verdicts := x.verdicts
	x.verdicts = map[string]Repeats{}
	return verdicts
}

// TakeChanges gives save each entry that has changed since the last call.
func (x *Index) TakeChanges(save func(name string, entry *Entry)) {
	for _, name := range slices.Sorted(maps.Keys(x.changed)) {
		save(name, x.entries[name])
	}
	x.changed = map[string]bool{}
}

// Backlog returns the work that waits. It leaves out Set, because whoever restores the index repeats that.
func (x *Index) Backlog() Backlog {
	return Backlog{Recounts: slices.Clone(x.recounts.order), Pairings: slices.Clone(x.pairings.order)}
}

// Len is the number of entries in memory.
func (x *Index) Len() int { return len(x.entries) }

// Forget lets go of the entries. Their changes must be stored before the next lookup.
func (x *Index) Forget() {
	x.entries = map[string]*Entry{}
	x.isWhole = false
	x.hasProgressed = false
}

// has reports whether all the entries are in memory, and asks for those that are not.
func (x *Index) has(names ...string) bool {
	all := true
	for _, name := range names {
		switch {
		case x.entries[name] != nil:
		case x.isWhole:
			x.entries[name] = new(Entry)
		default:
			x.missing[name] = true
			all = false
		}
	}
	return all
}

// edit returns an entry that is in memory, and has it stored again.
func (x *Index) edit(name string) *Entry {
	x.changed[name] = true
	return x.entries[name]
}

func (x *Index) editNode(key uint64) *node {
	entry := x.edit(nodeName(key))
	if entry.Node == nil {
		entry.Node = new(node)
	}
	return entry.Node
}

// callAt returns the call of a node that is in memory, or nil.
func (x *Index) callAt(key uint64) *Call {
	if n := x.entries[nodeName(key)].Node; n != nil {
		return n.Call
	}
	return nil
}

// update gives a span its call, and reports whether it had the entries for that.
func (x *Index) update(spanID string, call *Call) (done bool) {
	key := hash(spanID)
	hasNeighbours := x.hasNeighbours(call)
	if !x.has(nodeName(key)) {
		return false
	}
	old := x.callAt(key)
	if isSame := old == call || (old != nil && call != nil && *old == *call); !isSame {
		if !x.hasNeighbours(old) || !hasNeighbours {
			return false
		}
		x.replace(spanID, old, call)
	}
	x.verdicts[spanID] = Repeats{}
	if call != nil {
		x.verdicts[spanID] = x.entries[nodeName(key)].Node.Repeats
	}
	return true
}

func (x *Index) hasNeighbours(call *Call) bool {
	return call == nil || x.has(append(call.peerSetNames(), nodeName(call.Parent))...)
}

func (x *Index) replace(spanID string, old, call *Call) {
	key := hash(spanID)
	n := x.editNode(key)
	n.SpanID = spanID
	if old != nil {
		x.leaveParent(key, old)
		x.leavePeers(key, old)
	}
	n.Call = call
	n.OfParent, n.OfResponse, n.OfCounts = Repeats{}, Repeats{}, Repeats{}
	entry := x.entries[nodeName(key)]
	if call != nil {
		entry.Time = max(entry.Time, call.Start)
		x.joinParent(key, old, call)
		x.joinPeers(key, call)
	}
	if hasChildren := n.Sheets > 0 || len(entry.Children) > 0; hasChildren {
		x.recounts.put(key, new(recount))
	}
	x.refresh(n)
}

// refresh works out a node's Repeats from its parts. The caller has the node stored again.
func (x *Index) refresh(n *node) {
	var inFamily Repeats
	if n.Call != nil {
		inFamily = n.OfParent.or(n.Tally.repeatsOf(n.Call))
	}
	// A span that repeats a relative is never charged for a peer.
	if inFamily.Usage != n.InFamily.Usage {
		for _, name := range n.Call.peerSetNames() {
			x.pairings.put(name, struct{}{})
		}
	}
	n.InFamily = inFamily
	repeats := inFamily
	if !repeats.Usage {
		repeats = n.OfResponse.or(n.OfCounts)
	}
	if repeats != n.Repeats {
		n.Repeats = repeats
		x.verdicts[n.SpanID] = repeats
	}
}

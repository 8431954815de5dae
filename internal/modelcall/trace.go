package modelcall

import (
	"cmp"
	"maps"
	"slices"
)

// maxPeers is how many calls of a trace may share a response id, or their counts, for that to identify a call.
// It bounds the work for each span. Beyond it, only a parent and its child are compared.
const maxPeers = 32

// Repeats is what a span says again that another span of its trace is counted for.
type Repeats struct {
	Usage     bool `col:"usage"`
	ToolCalls bool `col:"tool_calls"`
}

// Trace finds the spans of one trace that report the same call. Of those, the one with the best evidence is charged,
// and among equals the innermost. The result depends only on the set of calls. The zero value is an empty trace.
type Trace struct {
	spans    map[uint64]*span
	children map[uint64]set
	peers    map[peerKey]set
	// stale are the spans whose Repeats may have changed.
	stale set
}

type set map[*span]struct{}

type span struct {
	id string
	*Call
	// inFamily is the result of comparing the span with its parent and children, and repeats the whole result.
	inFamily, repeats Repeats
}

// peerKey is what calls may share by being the same call: a response id, or else their counts.
type peerKey struct{ response, input, output uint64 }

func (c *Call) peerKeys() []peerKey {
	keys := make([]peerKey, 0, 2)
	if c.Response != 0 {
		keys = append(keys, peerKey{response: c.Response})
	}
	if c.hasCounts() {
		keys = append(keys, peerKey{input: c.Input, output: c.Output})
	}
	return keys
}

// Set gives a span its call, or takes it away if call is nil. Call Settle before the next Repeats.
func (t *Trace) Set(spanID string, call *Call) {
	old := t.spans[hash(spanID)]
	if old == nil && call == nil {
		return
	}
	if t.spans == nil {
		t.spans, t.children, t.peers, t.stale = map[uint64]*span{}, map[uint64]set{}, map[peerKey]set{}, set{}
	}
	if old != nil {
		t.invalidate(old)
		delete(t.spans, hash(spanID))
		delete(t.stale, old)
		delete(t.children[old.Parent], old)
		for _, key := range old.peerKeys() {
			delete(t.peers[key], old)
		}
	}
	if call == nil {
		return
	}
	s := &span{id: spanID, Call: call}
	t.spans[hash(spanID)] = s
	join(t.children, call.Parent, s)
	for _, key := range call.peerKeys() {
		join(t.peers, key, s)
	}
	t.invalidate(s)
}

func join[K comparable](sets map[K]set, key K, s *span) {
	if sets[key] == nil {
		sets[key] = set{}
	}
	sets[key][s] = struct{}{}
}

// invalidate marks s and every span that is compared with it.
func (t *Trace) invalidate(s *span) {
	t.stale[s] = struct{}{}
	if parent := t.spans[s.Parent]; parent != nil {
		t.stale[parent] = struct{}{}
	}
	maps.Copy(t.stale, t.children[hash(s.id)])
	t.invalidatePeers(s)
}

func (t *Trace) invalidatePeers(s *span) {
	for _, key := range s.peerKeys() {
		// A set that has just passed the limit is marked too, because its spans are no longer peers.
		if len(t.peers[key]) <= maxPeers+1 {
			maps.Copy(t.stale, t.peers[key])
		}
	}
}

// Settle compares the calls that Set has affected. It returns the ids of the spans whose Repeats have changed.
func (t *Trace) Settle() (changed []string) {
	if len(t.stale) == 0 {
		return nil
	}
	// Families come first, so that a span which its family repeats is never charged in place of a peer.
	for _, s := range slices.Collect(maps.Keys(t.stale)) {
		if repeats := t.repeatsInFamily(s); repeats != s.inFamily {
			s.inFamily = repeats
			t.invalidatePeers(s)
		}
	}
	for s := range t.stale {
		repeats := s.inFamily
		if !repeats.Usage {
			repeats = t.repeatsOfPeer(s)
		}
		if repeats != s.repeats {
			s.repeats = repeats
			changed = append(changed, s.id)
		}
	}
	t.stale = set{}
	return changed
}

// Settled reports whether Settle has nothing to do.
func (t *Trace) Settled() bool { return len(t.stale) == 0 }

// Repeats returns what a span repeats of another.
func (t *Trace) Repeats(spanID string) Repeats {
	if s := t.spans[hash(spanID)]; s != nil {
		return s.repeats
	}
	return Repeats{}
}

// yieldTo notes that s is the same call as charged, which is counted in its place.
// Tool calls that only s has recorded still count on s.
func (r *Repeats) yieldTo(s, charged *span) {
	r.Usage = true
	r.ToolCalls = r.ToolCalls || (s.HasToolCalls && charged.HasToolCalls)
}

func (t *Trace) repeatsInFamily(s *span) (repeats Repeats) {
	if parent := t.spans[s.Parent]; parent != nil && parent.Evidence > s.Evidence && s.sameAsRelative(parent.Call) {
		repeats.yieldTo(s, parent)
	}
	var sum Call
	var ofSum Repeats
	for child := range t.children[hash(s.id)] {
		if child == s || child.Evidence < s.Evidence {
			continue
		}
		if s.sameAsRelative(child.Call) {
			repeats.yieldTo(s, child)
		}
		if s.sameModel(child.Call) {
			sum.Input += child.Input
			sum.Output += child.Output
			ofSum.yieldTo(s, child)
		}
	}
	// A span around a loop of calls reports their sum.
	if s.hasCounts() && sum.Input == s.Input && sum.Output == s.Output {
		return Repeats{Usage: true, ToolCalls: repeats.ToolCalls || ofSum.ToolCalls}
	}
	return repeats
}

func (t *Trace) repeatsOfPeer(s *span) (repeats Repeats) {
	for _, key := range s.peerKeys() {
		peers := t.peers[key]
		if len(peers) < 2 || len(peers) > maxPeers {
			continue
		}
		// One instrumentation is charged for all the calls of a set. Otherwise two like calls that run side by
		// side, each reported twice, could be taken for one.
		best := s
		for peer := range peers {
			if !peer.inFamily.Usage && outranks(peer, best) {
				best = peer
			}
		}
		for peer := range peers {
			if !peer.inFamily.Usage && peer.Scope == best.Scope && outranks(peer, s) && s.sameAsPeer(peer.Call) {
				repeats.yieldTo(s, peer)
			}
		}
	}
	return repeats
}

// outranks reports whether a is charged rather than b: it has better evidence, or else it is the shorter.
func outranks(a, b *span) bool {
	order := cmp.Or(cmp.Compare(b.Evidence, a.Evidence), cmp.Compare(a.End-a.Start, b.End-b.Start), cmp.Compare(a.id, b.id))
	return order < 0
}

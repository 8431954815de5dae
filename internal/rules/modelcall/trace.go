package modelcall

import (
	"cmp"
	"slices"
)

// maxPeers is how many calls of a trace may share a response id, or their counts, for that to identify a call.
// It bounds the work for each span. Beyond it, only a parent and its child are compared.
const maxPeers = 32

// Repeats says which of a span's figures are already counted on another span of its trace.
type Repeats struct {
	Usage     bool `col:"usage"`
	ToolCalls bool `col:"tool_calls"`
}

func (r Repeats) or(other Repeats) Repeats {
	return Repeats{Usage: r.Usage || other.Usage, ToolCalls: r.ToolCalls || other.ToolCalls}
}

// yieldTo returns what c repeats if it is the same call as charged, which is counted in its place.
// Tool calls that only c has recorded still count on c.
func (c *Call) yieldTo(charged *Call) Repeats {
	return Repeats{Usage: true, ToolCalls: c.HasToolCalls && charged.HasToolCalls}
}

// Trace finds the spans of one trace that report the same call. The innermost of them is charged, unless
// another knows more about the call. The result depends only on the set of calls.
// The zero value is an empty trace.
type Trace struct {
	// spans and children are keyed by the hash of a span's id.
	spans    map[uint64]*span
	children map[uint64][]*span
	peers    map[peerKey][]*span
	// stale are the spans whose Repeats may have changed.
	stale []*span
}

type span struct {
	id  string
	key uint64
	*Call
	// inFamily is the result of comparing the span with its parent and children, and repeats the whole result.
	inFamily, repeats Repeats
	isStale           bool
}

// peerKey is what two reports of one call have in common: a response id, or their counts.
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
	key := hash(spanID)
	if old := t.spans[key]; old != nil {
		t.invalidate(old)
		t.remove(old)
	}
	if call == nil {
		return
	}
	if t.spans == nil {
		t.spans = map[uint64]*span{}
		t.children = map[uint64][]*span{}
		t.peers = map[peerKey][]*span{}
	}
	s := &span{id: spanID, key: key, Call: call}
	t.spans[key] = s
	t.children[s.Parent] = append(t.children[s.Parent], s)
	for _, shared := range s.peerKeys() {
		t.peers[shared] = append(t.peers[shared], s)
	}
	t.invalidate(s)
}

func (t *Trace) remove(s *span) {
	without := func(spans []*span) []*span {
		return slices.DeleteFunc(spans, func(other *span) bool { return other == s })
	}
	delete(t.spans, s.key)
	t.children[s.Parent] = without(t.children[s.Parent])
	for _, shared := range s.peerKeys() {
		t.peers[shared] = without(t.peers[shared])
	}
}

// invalidate marks s and every span that is compared with it.
func (t *Trace) invalidate(s *span) {
	t.markStale(s)
	if parent := t.spans[s.Parent]; parent != nil {
		t.markStale(parent)
	}
	t.markStale(t.children[s.key]...)
	t.invalidatePeers(s)
}

func (t *Trace) invalidatePeers(s *span) {
	for _, shared := range s.peerKeys() {
		// A set that has just passed the limit is marked too, because its spans are no longer peers.
		if len(t.peers[shared]) <= maxPeers+1 {
			t.markStale(t.peers[shared]...)
		}
	}
}

func (t *Trace) markStale(spans ...*span) {
	for _, s := range spans {
		if !s.isStale {
			s.isStale = true
			t.stale = append(t.stale, s)
		}
	}
}

// Settle compares the calls that Set has affected. It returns the ids of the spans whose Repeats have changed.
func (t *Trace) Settle() (changed []string) {
	t.stale = slices.DeleteFunc(t.stale, func(s *span) bool { return t.spans[s.key] != s })
	// Parents and children are compared first, so that a span which repeats one of them is never charged for a peer.
	for _, s := range t.stale {
		repeats := t.repeatsInFamily(s)
		if repeats != s.inFamily {
			s.inFamily = repeats
			t.invalidatePeers(s)
		}
	}
	for _, s := range t.stale {
		repeats := s.inFamily
		if !repeats.Usage {
			repeats = t.repeatsOfPeer(s)
		}
		if repeats != s.repeats {
			s.repeats = repeats
			changed = append(changed, s.id)
		}
		s.isStale = false
	}
	t.stale = nil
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

func (t *Trace) repeatsInFamily(s *span) Repeats {
	var ofParent Repeats
	if parent := t.spans[s.Parent]; parent != nil {
		ofParent = s.repeatsOfParent(parent.Call)
	}
	var children tally
	for _, child := range t.children[s.key] {
		if child != s {
			children.add(s.Call, child.Call)
		}
	}
	return ofParent.or(children.repeatsOf(s.Call))
}

func (t *Trace) repeatsOfPeer(s *span) (repeats Repeats) {
	for _, key := range s.peerKeys() {
		peers := t.peers[key]
		if len(peers) < 2 || len(peers) > maxPeers {
			continue
		}
		if charged := partnerOf(s, peers); charged != nil {
			repeats = repeats.or(s.yieldTo(charged.Call))
		}
	}
	return repeats
}

// partnerOf returns the peer that is charged in place of s, or nil.
//
// The instrumentation of the best-ranked peer is charged for all the calls of the set. Each of its spans pairs with at
// most one span of another instrumentation. Otherwise equal calls that run in parallel would be taken for one call.
func partnerOf(s *span, peers []*span) *span {
	ranked := slices.DeleteFunc(slices.Clone(peers), func(peer *span) bool { return peer.inFamily.Usage })
	slices.SortFunc(ranked, byRank)
	var unpaired []*span
	for _, peer := range ranked {
		if peer.Scope == ranked[0].Scope {
			unpaired = append(unpaired, peer)
			continue
		}
		if peer.Scope != s.Scope {
			continue
		}
		i := slices.IndexFunc(unpaired, func(charged *span) bool { return peer.sameAsPeer(charged.Call) })
		if i >= 0 && peer == s {
			return unpaired[i]
		}
		if i >= 0 {
			unpaired = slices.Delete(unpaired, i, i+1)
		}
	}
	return nil
}

// byRank puts first the span that should be charged: the one with better evidence, or else the shorter one.
func byRank(a, b *span) int {
	return cmp.Or(
		cmp.Compare(b.Evidence, a.Evidence),
		cmp.Compare(a.End-a.Start, b.End-b.Start),
		cmp.Compare(a.id, b.id),
	)
}

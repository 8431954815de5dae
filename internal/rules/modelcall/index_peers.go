package modelcall

import "slices"

// maxListedPeers is how many members a stored set lists. It is above maxPeers, so that a set which some members leave
// again, because they are sent with other counts, can go back to pairing the rest.
const maxListedPeers = 4 * maxPeers

func (x *Index) leavePeers(key uint64, old *Call) {
	for _, name := range old.peerSetNames() {
		if set := x.entries[name].Peers; set != nil && !set.Crowded {
			x.edit(name)
			set.Members = slices.DeleteFunc(set.Members, func(member peer) bool { return member.Key == key })
			x.pairings.put(name, struct{}{})
		}
	}
}

func (x *Index) joinPeers(key uint64, call *Call) {
	for _, name := range call.peerSetNames() {
		entry := x.edit(name)
		entry.Time = max(entry.Time, call.Start)
		if entry.Peers == nil {
			entry.Peers = new(peerSet)
		}
		set := entry.Peers
		// The members of a paired set stay listed until pair has freed them.
		if len(set.Members) >= maxListedPeers && !set.Paired {
			*set = peerSet{Crowded: true}
		}
		if !set.Crowded {
			set.Members = append(set.Members, peer{key, call.Scope})
			x.pairings.put(name, struct{}{})
		}
	}
}

// canPair reports whether a member may repeat another. Spans of one instrumentation never do.
func (s *peerSet) canPair() bool {
	hasOtherScope := func(member peer) bool { return member.Scope != s.Members[0].Scope }
	return len(s.Members) <= maxPeers && slices.ContainsFunc(s.Members, hasOtherScope)
}

// pair compares the members of a set, and reports whether it had the entries for that.
func (x *Index) pair(name string) (done bool) {
	if !x.has(name) {
		return false
	}
	set := x.entries[name].Peers
	if set != nil && (set.Paired || set.canPair()) {
		members, loaded := x.membersOf(set)
		if !loaded {
			return false
		}
		x.pairMembers(name, set, members)
	}
	x.hasProgressed = true
	return true
}

// membersOf returns the calls of a set, if they are all in memory. It leaves out those that have expired.
func (x *Index) membersOf(set *peerSet) (members []*span, loaded bool) {
	names := make([]string, len(set.Members))
	for i, member := range set.Members {
		names[i] = nodeName(member.Key)
	}
	if !x.has(names...) {
		return nil, false
	}
	for i, member := range set.Members {
		if n := x.entries[names[i]].Node; n != nil && n.Call != nil {
			members = append(members, &span{id: n.SpanID, key: member.Key, Call: n.Call, inFamily: n.InFamily})
		}
	}
	return members, true
}

func (x *Index) pairMembers(name string, set *peerSet, members []*span) {
	paired := false
	for _, member := range members {
		var repeats Repeats
		if len(members) <= maxPeers {
			if charged := partnerOf(member, members); charged != nil {
				repeats = member.yieldTo(charged.Call)
				paired = true
			}
		}
		if n := x.entries[nodeName(member.key)].Node; *n.ofPeerIn(name) != repeats {
			*x.editNode(member.key).ofPeerIn(name) = repeats
			x.refresh(n)
		}
	}
	if paired != set.Paired {
		x.edit(name).Peers.Paired = paired
	}
}

package modelcall

// sheetSize is how many children one entry lists. It is stored in their places, so it must not change.
const sheetSize = 128

// recount is the comparison of a node with all its children, which follows each change of the node's own call.
type recount struct {
	// sheets counts the sheets that are done, and tally sums their children.
	sheets int
	tally  tally
}

func (x *Index) isRecounting() bool {
	for _, r := range x.recounts.values {
		if r.sheets > 0 {
			return true
		}
	}
	return false
}

func (x *Index) leaveParent(key uint64, old *Call) {
	if parentCall := x.callAt(old.Parent); parentCall != nil && old.Parent != key {
		parent := x.editNode(old.Parent)
		parent.Tally.remove(parentCall, old)
		x.refresh(parent)
	}
}

func (x *Index) joinParent(key uint64, old, call *Call) {
	// A root has no parent, and no span is its own child.
	if call.Parent == 0 || call.Parent == key {
		return
	}
	child := x.editNode(key)
	parent := x.editNode(call.Parent)
	entry := x.entries[nodeName(call.Parent)]
	entry.Time = max(entry.Time, call.Start)
	if old == nil || old.Parent != call.Parent {
		child.Place = parent.Sheets*x.sheetSize + len(entry.Children)
		entry.Children = append(entry.Children, key)
	}
	if len(entry.Children) == x.sheetSize {
		name := sheetName(call.Parent, parent.Sheets)
		x.entries[name] = &Entry{Time: entry.Time, Children: entry.Children}
		x.changed[name] = true
		entry.Children = nil
		parent.Sheets++
	}
	if parent.Call != nil {
		child.OfParent = call.repeatsOfParent(parent.Call)
		parent.Tally.add(parent.Call, call)
		x.refresh(parent)
	}
}

// recount compares a node with as many of its children as are in memory, and reports whether that was all of them.
func (x *Index) recount(key uint64, r *recount, room int) (done bool) {
	if !x.has(nodeName(key)) {
		return false
	}
	parent := x.entries[nodeName(key)].Node
	if parent == nil {
		// The node has expired.
		return true
	}
	// Sheets are counted in order. The later ones are only asked for, so that one lookup brings many.
	lastSheet := min(parent.Sheets, r.sheets+room/x.sheetSize)
	for sheet := r.sheets; sheet <= lastSheet; sheet++ {
		children, loaded := x.childrenOn(key, parent, sheet)
		if loaded && sheet == r.sheets {
			x.countSheet(key, parent.Call, children, r)
		}
	}
	if r.sheets <= parent.Sheets {
		return false
	}
	x.editNode(key).Tally = r.tally
	x.refresh(parent)
	return true
}

// childrenOn returns the children on a sheet, if they are all in memory. The last sheet is the node's own entry.
func (x *Index) childrenOn(key uint64, parent *node, sheet int) (children []uint64, loaded bool) {
	name := nodeName(key)
	if sheet < parent.Sheets {
		name = sheetName(key, sheet)
	}
	if !x.has(name) {
		return nil, false
	}
	children = x.entries[name].Children
	names := make([]string, len(children))
	for i, child := range children {
		names[i] = nodeName(child)
	}
	return children, x.has(names...)
}

func (x *Index) countSheet(parentKey uint64, parentCall *Call, children []uint64, r *recount) {
	for i, key := range children {
		child := x.entries[nodeName(key)].Node
		isChild := child != nil && child.Call != nil && child.Call.Parent == parentKey
		if !isChild || child.Place != r.sheets*x.sheetSize+i {
			continue
		}
		var ofParent Repeats
		if parentCall != nil {
			ofParent = child.Call.repeatsOfParent(parentCall)
			r.tally.add(parentCall, child.Call)
		}
		if ofParent != child.OfParent {
			x.editNode(key).OfParent = ofParent
			x.refresh(child)
		}
	}
	r.sheets++
	x.hasProgressed = true
}

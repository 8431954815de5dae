package jsonv

import "slices"

// Len returns the number of elements of an array, and 0 for any other kind.
func (v Value) Len() int {
	if v.kind == Array && v.isText() {
		return v.reader().count()
	}
	return len(v.Items())
}

// Items returns the elements of an array, and nil for any other kind. The caller must not change them.
// If the array may be very long, EachItem takes less memory.
func (v Value) Items() []Value {
	switch {
	case v.kind != Array:
		return nil
	case v.isText():
		return v.readItems()
	default:
		return slices.Clip(v.inner.items)
	}
}

func (v Value) readItems() []Value {
	r := v.reader()
	items := make([]Value, 0, r.count())
	for r.next() {
		items = append(items, r.read())
	}
	return items
}

// EachItem yields the elements of an array, and nothing for any other kind.
func (v Value) EachItem(yield func(Value) bool) {
	if v.kind == Array && v.isText() {
		for r := v.reader(); r.next(); {
			if !yield(r.readAlone()) {
				return
			}
		}
		return
	}
	for _, item := range v.Items() {
		if !yield(item) {
			return
		}
	}
}

// AnyItem reports whether v is an array with an element for which holds is true.
func (v Value) AnyItem(holds func(Value) bool) bool {
	for item := range v.EachItem {
		if holds(item) {
			return true
		}
	}
	return false
}

// Members returns the pairs of an object, and nil for any other kind. The caller must not change them.
// If the object may be very large, EachMember takes less memory.
func (v Value) Members() []Member {
	switch {
	case v.kind != Object:
		return nil
	case v.isText():
		return v.readMembers()
	default:
		return slices.Clip(v.inner.members)
	}
}

func (v Value) readMembers() []Member {
	r := v.reader()
	offsets := r.memberOffsets()
	members := make([]Member, len(offsets))
	for i, offset := range offsets {
		members[i] = Member{r.keyAt(offset), r.read()}
	}
	return members
}

// EachMember yields the pairs of an object, and nothing for any other kind.
func (v Value) EachMember(yield func(Member) bool) {
	if v.kind == Object && v.isText() {
		r := v.reader()
		for _, offset := range r.memberOffsets() {
			if !yield(Member{r.keyAt(offset), r.readAlone()}) {
				return
			}
		}
		return
	}
	for _, m := range v.Members() {
		if !yield(m) {
			return
		}
	}
}

// Get follows keys through nested objects, and returns Absent where that fails. It scans each object.
func (v Value) Get(keys ...string) Value {
	for _, key := range keys {
		if v.kind != Object {
			return Value{}
		}
		if v.isText() {
			v = v.getInText(key)
			continue
		}
		position := find(v.inner.members, key)
		if position < 0 {
			return Value{}
		}
		v = v.inner.members[position].Value
	}
	return v
}

// getInText keeps the large reader out of the stack frame of Get.
//
//go:noinline
func (v Value) getInText(key string) Value { return v.reader().get(key) }

// NestsDeeper reports whether v has more than the given number of levels of arrays and objects.
func (v Value) NestsDeeper(levels int) bool {
	switch {
	case v.kind != Array && v.kind != Object:
		return false
	case levels <= 0:
		return true
	case v.isText() && v.inner.outline.depth <= levels:
		return false
	}
	for item := range v.EachItem {
		if item.NestsDeeper(levels - 1) {
			return true
		}
	}
	for m := range v.EachMember {
		if m.Value.NestsDeeper(levels - 1) {
			return true
		}
	}
	return false
}

package spanmap

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// arrayBudget bounds the summed length of the arrays of one rebuilt value, since a short key can name a huge index.
const arrayBudget = 10001

// indexed is the ioRule for an input and an output that a framework has spread over keys such as root.0.role.
// It leaves out the ignored keys.
func indexed(inputRoot, outputRoot string, ignored ...string) func(*span) (sides, bool) {
	return func(s *span) (sides, bool) {
		input, hasInput := s.rebuild(inputRoot, ignored)
		output, hasOutput := s.rebuild(outputRoot, ignored)
		return sides{input, output}, hasInput || hasOutput
	}
}

// rebuild returns the value of the keys under root, and whether there are any. It is {} if none can be used.
func (a *attributes) rebuild(root string, ignored []string) (_ jsonv.Value, found bool) {
	whole := a.get(root)
	if given(whole) {
		return whole, true
	}
	var keys []jsonv.Member
	isArray := false
	for i := range a.members {
		key := a.members[i].Key
		if key != root && inTree(key, root) && !inAnyTree(key, ignored) {
			path := key[len(root)+1:]
			head, _, nested := strings.Cut(path, ".")
			isArray = isArray || (nested && allDigits(head))
			keys = append(keys, member(path, a.members[i].Value))
		}
	}
	if keys == nil {
		return jsonv.NewObject(), whole.Present()
	}
	t := tree{root: &node{isArray: isArray}, fields: map[edge]*node{}}
	for _, key := range keys {
		t.put(strings.SplitN(key.Key, ".", otlp.MaxDepth), key.Value)
	}
	if len(t.root.children) == 0 {
		return jsonv.NewObject(), true
	}
	return t.root.value(), true
}

func allDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// node is a leaf, an array or an object.
type node struct {
	key      string // its name in an object
	leaf     jsonv.Value
	isArray  bool
	children []*node // nil for a gap in an array
}

type edge struct {
	parent *node
	key    string
}

type tree struct {
	root   *node
	fields map[edge]*node
	// slots is the summed length of all arrays.
	slots int
}

// put sets the leaf at path, or leaves the tree as it is if that cannot be done.
func (t *tree) put(path []string, leaf jsonv.Value) {
	inner := path
	if t.root.isArray {
		inner = path[1:]
	}
	if len(inner) > 1 && slices.ContainsFunc(inner, reserved) {
		return
	}

	parent := t.root
	for len(path) > 1 {
		child := t.child(parent, path[0])
		if child == nil {
			break
		}
		if child.leaf.Present() {
			// The path runs through a value. Both survive if the rest of the path becomes one key.
			path = []string{strings.Join(path, ".")}
			break
		}
		parent = child
		path = path[1:]
	}

	// inArray reports whether the new container that the segment path[i] goes into is an array.
	// The elements of the outermost array are always objects.
	inArray := func(i int) bool { return allDigits(path[i]) && (i > 1 || parent != t.root || !parent.isArray) }
	slots := 0
	for i, segment := range path {
		if (i == 0 && parent.isArray) || (i > 0 && inArray(i)) {
			n, ok := arrayIndex(segment)
			if !ok {
				return
			}
			if i == 0 {
				n -= len(parent.children)
			}
			slots += max(n+1, 0)
		}
	}
	if t.slots+slots > arrayBudget {
		return
	}
	t.slots += slots
	last := t.add(parent, path[0])
	for i := 1; i < len(path); i++ {
		last.isArray = inArray(i)
		last = t.add(last, path[i])
	}
	last.leaf = leaf
}

// reserved reports whether a key could make JavaScript that reads the stored value alter its prototypes.
func reserved(segment string) bool {
	return segment == "__proto__" || segment == "constructor" || segment == "prototype"
}

func arrayIndex(segment string) (int, bool) {
	n, err := strconv.ParseUint(segment, 10, 16)
	return int(n), err == nil
}

func (t *tree) child(parent *node, segment string) *node {
	if !parent.isArray {
		return t.fields[edge{parent, segment}]
	}
	if n, ok := arrayIndex(segment); ok && n < len(parent.children) {
		return parent.children[n]
	}
	return nil
}

// add returns the child of parent, which it creates if need be.
func (t *tree) add(parent *node, segment string) *node {
	child := t.child(parent, segment)
	if child != nil {
		return child
	}
	child = &node{key: segment}
	if parent.isArray {
		n, _ := arrayIndex(segment)
		parent.children = append(parent.children, make([]*node, max(n+1-len(parent.children), 0))...)
		parent.children[n] = child
	} else {
		parent.children = append(parent.children, child)
		t.fields[edge{parent, segment}] = child
	}
	return child
}

func (n *node) value() jsonv.Value {
	switch {
	case n == nil:
		return jsonv.NewNull()
	case n.leaf.Present():
		return n.leaf
	case n.isArray:
		items := make([]jsonv.Value, len(n.children))
		for i, child := range n.children {
			items[i] = child.value()
		}
		return jsonv.NewArray(items...)
	}
	members := make([]jsonv.Member, len(n.children))
	for i, child := range n.children {
		members[i] = member(child.key, child.value())
	}
	return jsonv.NewObject(members...)
}

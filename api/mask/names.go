package mask

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tracefold/tracefold/internal/rules/batch"
)

// names are the rules that hide the value of a key. A name matches whole segments of the path of keys that leads to a
// value, so user.email matches both {"user.email": …} and {"user": {"email": …}}.
type names struct {
	// folded has each name as fold spells it, with a dot at its end.
	folded [][]byte
	// starts has the first segments of each name that has several, as fold spells them, the longest first.
	starts []keyPath
}

// keyPath is as much of the keys around a value as a name could still go on from. It is one of names.starts, or nil.
type keyPath []byte

func (n *names) addName(name string) {
	n.addSpelling(name)
	// A slash may belong to a key, and may as well separate the keys of a path.
	if path := strings.Trim(name, "/"); path != "" && strings.Contains(name, "/") {
		n.addSpelling(strings.ReplaceAll(path, "/", "."))
	}
}

// finish must be called after the last addName.
func (n *names) finish() {
	// The rules see a field of the batch API only as the attribute that shows it.
	for _, f := range slices.Concat(fields[batch.Trace], fields[batch.Observation]) {
		if f.attribute != spanName && n.hides(f.key) && !n.hides(f.attribute) {
			n.addSpelling(f.attribute)
		}
	}
	slices.SortFunc(n.starts, func(a, b keyPath) int { return len(b) - len(a) })
}

func (n *names) addSpelling(name string) {
	folded := fold(nil, name)
	n.folded = append(n.folded, append(folded, '.'))
	for end := 1; end < len(folded); end++ {
		if folded[end] == '.' {
			n.starts = append(n.starts, folded[:end])
		}
	}
}

// fold appends a dot and a key, in a form in which api_key, API-Key and apiKey are the same.
func fold(b []byte, key string) []byte {
	b = append(b, '.')
	for _, c := range key {
		isSeparator := c == '_' || c == '-' || c == ' ' || (c >= utf8.RuneSelf && unicode.Is(unicode.Dash, c))
		if !isSeparator {
			b = utf8.AppendRune(b, unicode.ToLower(c))
		}
	}
	return b
}

// enter reports whether a name hides the value of a key that lies under outer. If none does, it returns the path for
// the keys within that value.
func (n *names) enter(outer keyPath, key string) (inner keyPath, hidden bool) {
	if len(n.folded) == 0 {
		return nil, false
	}
	var room [128]byte
	path := fold(append(room[:0], outer...), key)
	path = append(path, '.')
	for _, name := range n.folded {
		if bytes.Contains(path, name) {
			return nil, true
		}
	}
	for _, start := range n.starts {
		if bytes.HasSuffix(path[:len(path)-1], start) {
			return start, false
		}
	}
	return nil, false
}

// hides reports whether a name hides the value of a key that lies under no other.
func (n *names) hides(key string) bool {
	_, hidden := n.enter(nil, key)
	return hidden
}

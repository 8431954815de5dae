package pricing

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
)

// index finds the models whose patterns match a name. It compiles and runs only the few patterns that could.
type index struct {
	entries []*entry // in order of precedence

	byID map[string]*entry

	build sync.Once // fills in the fields below when the first name is looked up
	// byName holds the positions of the entries whose pattern is a list of names, under each name in folded case.
	byName map[string][]int
	// others holds the positions of the remaining entries.
	others []int
}

func newIndex(entries []*entry) *index {
	slices.SortFunc(entries, byPrecedence)
	x := &index{entries: entries, byID: make(map[string]*entry, len(entries))}
	for _, e := range entries {
		x.byID[e.ID] = e
	}
	return x
}

// all returns the entries in order of precedence. A nil index has none.
func (x *index) all() []*entry {
	if x == nil {
		return nil
	}
	return x.entries
}

// withID returns the entry with an id, or nil.
func (x *index) withID(id string) *entry {
	if x == nil {
		return nil
	}
	return x.byID[id]
}

// matching returns the entries whose patterns match a name, in order of precedence.
func (x *index) matching(name string) []*entry {
	if x == nil {
		return nil
	}
	x.build.Do(x.fill)
	folded := foldCase(name)
	positions := slices.Concat(x.byName[folded], x.byName[WithoutSnapshot(folded)])
	inName := func(text string) bool { return strings.Contains(folded, text) }
	for _, position := range x.others {
		if slices.ContainsFunc(x.entries[position].requiredTexts(), inName) {
			positions = append(positions, position)
		}
	}
	slices.Sort(positions)

	var found []*entry
	for _, position := range slices.Compact(positions) {
		e := x.entries[position]
		if pattern := e.compiled().pattern; pattern != nil && pattern.MatchString(name) {
			found = append(found, e)
		}
	}
	return found
}

func (x *index) fill() {
	x.byName = make(map[string][]int, len(x.entries))
	for position, e := range x.entries {
		names := listedNames(e.Pattern)
		if names == nil {
			x.others = append(x.others, position)
		}
		for _, name := range names {
			x.byName[name] = append(x.byName[name], position)
		}
	}
}

// foldCase gives the same text for all spellings that (?i) treats as one.
func foldCase(text string) string { return strings.ToLower(strings.ToUpper(text)) }

// SnapshotSuffix is the pattern for what makers and clouds put after a model's name to name one snapshot of it.
const SnapshotSuffix = `([-@]20\d{6}|-20\d\d-\d\d-\d\d|-00\d|-latest|@default)?(-v\d(:\d)?)?`

var snapshotEnd = regexp.MustCompile(`(` + SnapshotSuffix + `)+$`)

// WithoutSnapshot returns a name in lower case without what SnapshotSuffix matches at its end, however often.
func WithoutSnapshot(name string) string { return name[:snapshotEnd.FindStringIndex(name)[0]] }

// listedNames returns the names, in folded case, of a pattern like (?i)^(one|two\.0)$, and nil for any other pattern.
// The last names may be in a group that SnapshotSuffix follows, and are then returned without any snapshot.
// Nearly all of a long price list is written like that, and splitting the text is far quicker than parsing it.
func listedNames(pattern string) []string {
	list, opened := strings.CutPrefix(pattern, "(?i)^(")
	list, closed := strings.CutSuffix(list, ")$")
	if !opened || !closed {
		return nil
	}
	grouped := 0
	if open, isGroup := strings.CutSuffix(list, ")"+SnapshotSuffix); isGroup {
		before, group, found := strings.Cut("|"+open, "|(")
		if !found {
			return nil
		}
		list = (before + "|" + group)[1:]
		grouped = strings.Count(group, "|") + 1
	}
	names := strings.Split(list, "|")
	for i, quoted := range names {
		name := strings.ReplaceAll(quoted, `\`, "")
		if regexp.QuoteMeta(name) != quoted {
			return nil
		}
		names[i] = foldCase(name)
		if i >= len(names)-grouped {
			names[i] = WithoutSnapshot(names[i])
		}
	}
	return names
}

// requiredTexts returns texts, in folded case, of which every name that the pattern matches contains at least one.
// There are none for a pattern that cannot be run.
func requiredTexts(pattern string) []string {
	tree, err := parsePattern(pattern)
	if err != nil {
		return nil
	}
	return requiredBy(tree)
}

func requiredBy(tree *syntax.Regexp) []string {
	texts := []string{""} // which every name contains
	switch tree.Op {
	case syntax.OpLiteral:
		texts = []string{foldCase(string(tree.Rune))}
	case syntax.OpCapture, syntax.OpPlus:
		texts = requiredBy(tree.Sub[0])
	case syntax.OpAlternate:
		texts = nil
		for _, sub := range tree.Sub {
			texts = append(texts, requiredBy(sub)...)
		}
	case syntax.OpConcat:
		// The texts of any one subexpression would do. Longer texts rule out more names.
		for _, sub := range tree.Sub {
			other := requiredBy(sub)
			if shortest(other) > shortest(texts) {
				texts = other
			}
		}
	default:
	}
	return texts
}

func shortest(texts []string) int {
	return len(slices.MinFunc(texts, func(a, b string) int { return len(a) - len(b) }))
}

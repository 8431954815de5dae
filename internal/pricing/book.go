// Package pricing matches model calls to prices, and works out their usage and cost.
package pricing

import (
	"cmp"
	_ "embed" // for the shipped prices
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/row"
)

// Book is a set of models. It never changes, and is safe for concurrent use.
type Book struct {
	// shared and each project's own are in order of precedence.
	shared []*entry
	own    map[string][]*entry

	mu          sync.RWMutex // guards matches and cachedBytes
	matches     map[matchKey][]*entry
	cachedBytes int
}

// entry is a model in a Book. It is compiled when first used, which keeps building a Book cheap.
type entry struct {
	Model
	compiled func() *compiledModel
}

type matchKey struct{ projectID, name string }

const (
	// maxNameBytes is the longest model name that is matched. It allows for any AWS resource name.
	maxNameBytes = 2048
	// maxCachedBytes bounds a Book's matches, each of which counts matchOverhead beside its texts and pointers.
	maxCachedBytes = 4 << 20
	matchOverhead  = 128
)

//go:embed default.prices
var shippedFile string

// Default returns the Book of the shipped models alone.
func Default() *Book { return shipped() }

var shipped = sync.OnceValue(func() *Book {
	models, err := parseFile(shippedFile)
	if err != nil {
		panic(fmt.Errorf("read the shipped prices: %w", err))
	}
	b := &Book{matches: map[matchKey][]*entry{}}
	for _, m := range models {
		b.shared = append(b.shared, newEntry(m))
	}
	slices.SortFunc(b.shared, byPrecedence)
	return b
})

// NewBook returns the shipped models with an imported list laid over them by id, and the projects' own models.
// An imported model yields to a shipped one that was updated later, so an old import does not hide an upgrade's prices.
// A model whose pattern cannot be run matches nothing.
func NewBook(imported, own []Model) *Book {
	shared := map[string]*entry{}
	for _, e := range Default().shared {
		shared[e.ID] = e
	}
	for _, m := range imported {
		if old := shared[m.ID]; old == nil || m.UpdatedAt.IsZero() || !old.UpdatedAt.After(m.UpdatedAt) {
			shared[m.ID] = newEntry(m)
		}
	}
	b := BookOf(own)
	b.shared = slices.SortedFunc(maps.Values(shared), byPrecedence)
	return b
}

// BookOf returns the Book of these models alone. Those without a project are shared.
func BookOf(models []Model) *Book {
	b := &Book{own: map[string][]*entry{}, matches: map[matchKey][]*entry{}}
	for _, m := range models {
		b.own[m.ProjectID] = append(b.own[m.ProjectID], newEntry(m))
	}
	for _, entries := range b.own {
		slices.SortFunc(entries, byPrecedence)
	}
	b.shared = b.own[""]
	delete(b.own, "")
	return b
}

func newEntry(m Model) *entry {
	e := &entry{Model: m}
	e.compiled = sync.OnceValue(func() *compiledModel { return compile(&e.Model) })
	return e
}

// start is the first moment that the model prices.
func (e *entry) start() row.Time {
	if e.StartDate == nil {
		return -1 << 63
	}
	return row.TimeOf(*e.StartDate)
}

// byPrecedence puts the latest start date first, and then the model that was defined last.
// A model without a creation date comes from a file that someone wrote to override the others.
func byPrecedence(a, b *entry) int {
	defined := func(e *entry) time.Time { return cmp.Or(e.CreatedAt, row.MaxTime.Std()) }
	return cmp.Or(cmp.Compare(b.start(), a.start()), defined(b).Compare(defined(a)), cmp.Compare(a.ID, b.ID))
}

// Models lists a project's own and the shared models by name, unit and descending start date.
func (b *Book) Models(projectID string) []Model {
	entries := slices.Concat(b.own[projectID], b.shared)
	unit := func(e *entry) string { return cmp.Or(e.Unit, "\xff") } // none sorts last
	slices.SortStableFunc(entries, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(unit(a), unit(b)), cmp.Compare(b.start(), a.start()))
	})
	models := make([]Model, len(entries))
	for i, e := range entries {
		models[i] = e.Model
	}
	return models
}

// Model returns the project's own or the shared model with an id.
func (b *Book) Model(projectID, id string) (Model, bool) {
	for _, e := range slices.Concat(b.own[projectID], b.shared) {
		if e.ID == id {
			return e.Model, true
		}
	}
	return Model{}, false
}

// CheckName refuses a new model if its project has one of that name already.
func (b *Book) CheckName(m Model) error {
	if slices.ContainsFunc(b.own[m.ProjectID], func(e *entry) bool { return e.Name == m.Name }) {
		return fmt.Errorf("modelName: a model named %q already exists in this project", m.Name)
	}
	return nil
}

// match returns the model that prices a call, or nil.
func (b *Book) match(projectID, name string, start row.Time) *entry {
	if name == "" || len(name) > maxNameBytes {
		return nil
	}
	for _, e := range b.candidates(projectID, name) {
		if e.start() <= start {
			return e
		}
	}
	return nil
}

// candidates returns the models whose patterns match a name, the project's own first.
func (b *Book) candidates(projectID, name string) []*entry {
	own := b.own[projectID]
	if own == nil {
		projectID = "" // the projects without models share their matches
	}
	b.mu.RLock()
	found, cached := b.matches[matchKey{projectID, name}]
	b.mu.RUnlock()
	if cached {
		return found
	}

	for _, entries := range [...][]*entry{own, b.shared} {
		for _, e := range entries {
			if pattern := e.compiled().pattern; pattern != nil && pattern.MatchString(name) {
				found = append(found, e)
			}
		}
	}

	size := matchOverhead + len(projectID) + len(name) + 8*cap(found)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cachedBytes += size; b.cachedBytes > maxCachedBytes {
		b.matches, b.cachedBytes = map[matchKey][]*entry{}, size
	}
	// The texts are cloned because they may be slices of a whole request.
	b.matches[matchKey{strings.Clone(projectID), strings.Clone(name)}] = found
	return found
}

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

	"github.com/tracefold/tracefold/internal/base/row"
)

// Book is a set of models. It never changes, and is safe for concurrent use.
type Book struct {
	shared *index
	own    map[string]*index // by project

	mu          sync.RWMutex // guards matches and cachedBytes
	matches     map[matchKey][]*entry
	cachedBytes int
}

// entry is a model in a Book. The model is compiled when first used, which keeps building a Book cheap.
type entry struct {
	Model
	origin        origin
	defined       time.Time // of two models, the one defined later wins
	compiled      func() *compiledModel
	requiredTexts func() []string
}

// origin says where a model comes from, which bears on its precedence.
type origin int

const (
	fromUser         origin = iota // a project's own model, or one that an operator wrote
	fromMainList                   // shipped from Langfuse's list, or imported from a public list since this release
	fromOtherLists                 // shipped from LiteLLM's and genai-prices' lists
	fromOutdatedList               // imported from a public list before this release's prices were made
)

// PublicListPrefix starts the id of every model that was made from LiteLLM's or genai-prices' list.
const PublicListPrefix = "list:"

type matchKey struct{ projectID, name string }

const (
	// maxNameBytes is the longest model name that is matched. It allows for any AWS resource name.
	maxNameBytes = 2048
	// maxCachedBytes bounds a Book's cache of matches. A match counts as its texts, its pointers and matchOverhead.
	maxCachedBytes = 4 << 20
	matchOverhead  = 128
)

//go:embed default.prices
var shippedFile string

// Default returns the Book of the shipped models alone.
func Default() *Book { return shipped() }

var shipped = sync.OnceValue(func() *Book {
	models, err := parseFile(shippedFile, unchecked)
	if err != nil {
		panic(fmt.Errorf("read the shipped prices: %w", err))
	}
	return BookLikeShipped(models)
})

// BookLikeShipped returns the Book that Default would if these were the shipped models.
func BookLikeShipped(models []Model) *Book {
	entries := make([]*entry, len(models))
	for i, m := range models {
		entries[i] = newEntry(m, fromMainList)
		if m.fromPublicList() {
			entries[i].origin = fromOtherLists
		}
	}
	return &Book{shared: newIndex(entries), matches: map[matchKey][]*entry{}}
}

// NewBook returns the Book of the shipped models, an imported list and the projects' own models.
// An imported model replaces the shipped model with the same id, unless the shipped one was updated later. So an old
// import does not hide the prices that came with an upgrade.
// A model whose pattern cannot be run matches nothing.
func NewBook(imported, own []Model) *Book {
	b := BookOf(own)
	b.shared = Default().shared
	if len(imported) == 0 {
		return b
	}
	shared := map[string]*entry{}
	var shippedAt time.Time
	for _, e := range b.shared.all() {
		shared[e.ID] = e
		if e.UpdatedAt.After(shippedAt) {
			shippedAt = e.UpdatedAt
		}
	}
	for _, m := range imported {
		old := shared[m.ID]
		olderThan := func(t time.Time) bool { return !m.UpdatedAt.IsZero() && t.After(m.UpdatedAt) }
		switch {
		case old != nil && olderThan(old.UpdatedAt):
			// The shipped model is newer, and stays.
		case old != nil && m.UpdatedAt.Equal(old.UpdatedAt):
			// This is a shipped model that was exported and edited. It keeps its precedence, so that it does not
			// override the shipped model that has its later prices.
			shared[m.ID] = newEntry(m, old.origin)
		case !m.fromPublicList():
			shared[m.ID] = newEntry(m, fromUser)
		case olderThan(shippedAt):
			shared[m.ID] = newEntry(m, fromOutdatedList)
		default:
			// The list overrides the shipped prices, but not those that an operator has set since.
			shared[m.ID] = newEntry(m, fromMainList)
			shared[m.ID].defined = shippedAt
		}
	}
	b.shared = newIndex(slices.Collect(maps.Values(shared)))
	return b
}

// BookOf returns the Book of these models alone. A model without a project is shared by all.
func BookOf(models []Model) *Book {
	byProject := map[string][]*entry{}
	for _, m := range models {
		byProject[m.ProjectID] = append(byProject[m.ProjectID], newEntry(m, fromUser))
	}
	b := &Book{own: map[string]*index{}, matches: map[matchKey][]*entry{}}
	for projectID, entries := range byProject {
		b.own[projectID] = newIndex(entries)
	}
	b.shared = b.own[""]
	delete(b.own, "")
	return b
}

func newEntry(m Model, origin origin) *entry {
	// A model without a creation date comes from a file that someone wrote to override the others.
	e := &entry{Model: m, origin: origin, defined: cmp.Or(m.CreatedAt, row.MaxTime.Std())}
	e.compiled = sync.OnceValue(func() *compiledModel { return compile(&e.Model) })
	e.requiredTexts = sync.OnceValue(func() []string { return requiredTexts(e.Pattern) })
	return e
}

func (m *Model) fromPublicList() bool { return strings.HasPrefix(m.ID, PublicListPrefix) }

// appliesAt reports whether the model prices a call that starts at a time.
func (e *entry) appliesAt(start row.Time) bool {
	inHours := len(e.Hours) == 0 || slices.ContainsFunc(e.Hours, func(h Hours) bool { return h.include(start) })
	return inHours && e.start() <= start
}

// always is the start of a model that has no start date.
const always row.Time = -1 << 63

// start is the first moment that the model prices.
func (e *entry) start() row.Time {
	if e.StartDate == nil {
		return always
	}
	return row.TimeOf(*e.StartDate)
}

// byPrecedence puts first the model that wins when several match a name.
func byPrecedence(a, b *entry) int {
	// Users' models compete with the main list by their dates. The other lists only fill gaps.
	rank := func(e *entry) origin { return max(e.origin, fromMainList) }
	// A list's start date only tells its own old and new prices apart. It must not override a user's model.
	chosenStart := func(e *entry) row.Time {
		if e.origin != fromUser {
			return always
		}
		return e.start()
	}
	return cmp.Or(
		cmp.Compare(rank(a), rank(b)),
		cmp.Compare(chosenStart(b), chosenStart(a)),
		b.defined.Compare(a.defined),
		cmp.Compare(a.origin, b.origin),
		b.CreatedAt.Compare(a.CreatedAt),
		cmp.Compare(b.start(), a.start()),
		cmp.Compare(len(b.Hours), len(a.Hours)),
		cmp.Compare(a.ID, b.ID),
	)
}

// Models lists a project's own and the shared models by name, unit and descending start date.
func (b *Book) Models(projectID string) []Model {
	entries := slices.Concat(b.own[projectID].all(), b.shared.all())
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
	e := cmp.Or(b.own[projectID].withID(id), b.shared.withID(id))
	if e == nil {
		return Model{}, false
	}
	return e.Model, true
}

// CheckName refuses a new model if its project has one of that name already.
func (b *Book) CheckName(m Model) error {
	if slices.ContainsFunc(b.own[m.ProjectID].all(), func(e *entry) bool { return e.Name == m.Name }) {
		return fmt.Errorf("modelName: a model named %q already exists in this project", m.Name)
	}
	return nil
}

// Match returns the model that prices a call to a name at a time.
func (b *Book) Match(projectID, name string, start time.Time) (Model, bool) {
	e := b.match(projectID, name, row.TimeOf(start))
	if e == nil {
		return Model{}, false
	}
	return e.Model, true
}

// match returns the model that prices a call, or nil.
func (b *Book) match(projectID, name string, start row.Time) *entry {
	if name == "" || len(name) > maxNameBytes {
		return nil
	}
	for _, e := range b.candidates(projectID, name) {
		if e.appliesAt(start) {
			return e
		}
	}
	return nil
}

// candidates returns the models that match a name as it was sent, and then those that match it without its routing
// prefixes. For each form of the name, the project's own come first.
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

	for _, form := range nameForms(name) {
		found = append(found, own.matching(form.name)...)
		for _, e := range b.shared.matching(form.name) {
			if e.origin == fromUser || !form.ownPricesOnly {
				found = append(found, e)
			}
		}
	}

	size := matchOverhead + len(projectID) + len(name) + 8*cap(found)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cachedBytes+size > maxCachedBytes {
		b.matches = map[matchKey][]*entry{}
		b.cachedBytes = 0
	}
	b.cachedBytes += size
	// The texts are cloned because they may be slices of a whole request.
	b.matches[matchKey{strings.Clone(projectID), strings.Clone(name)}] = found
	return found
}

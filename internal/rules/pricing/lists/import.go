package lists

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

const (
	litellmTitle = "LiteLLM's list"
	genaiTitle   = "genai-prices' list"

	// importedPrefix keeps an imported name from replacing a shipped model, which may have further names.
	importedPrefix = pricing.PublicListPrefix + "imported:"
	// maxImported bounds the imported models, all of which every process keeps in memory.
	maxImported = 50_000
)

// File is a list of prices that has been read, in any of the formats.
type File struct {
	// A price file or Langfuse's list has models, and any other is public.
	models     []pricing.Model
	isLangfuse bool
	public     *list
}

// Read reads a price file, or the JSON list of Langfuse, LiteLLM or genai-prices.
func Read(data []byte) (File, error) {
	public, err := readPublic(data)
	if err != nil || public != nil {
		return File{public: public}, err
	}
	models, err := pricing.ParseList(data)
	if err != nil {
		return File{}, err
	}
	_, isJSON, _ := pricing.ListText(data)
	return File{models: models, isLangfuse: isJSON}, pricing.CheckScale(data)
}

// readPublic returns nil for a file that is neither LiteLLM's nor genai-prices' list.
func readPublic(data []byte) (*list, error) {
	text, isJSON, err := pricing.ListText(data)
	if !isJSON {
		return nil, err
	}
	document, err := jsonv.Parse(text)
	if err != nil {
		return nil, err
	}
	if providers := genaiProviders(document); providers != nil {
		return readGenAI(providers), nil
	}
	if isLiteLLM(document) {
		return readLiteLLM(document), nil
	}
	return nil, nil
}

// Import is what importing a file changes.
type Import struct {
	// Changed holds the models to store, by id. It leaves out the unchanged ones, because the catalog keeps every
	// entry for ever.
	Changed map[string]pricing.Model
	// Report says what was imported and what was left out, in lines for the operator.
	Report string
}

// Plan works out what the file changes, given the models that were imported before.
func (f File) Plan(imported []pricing.Model, now time.Time) (Import, error) {
	var plan Import
	if f.public != nil {
		plan = f.public.plan(imported, now.UTC().Truncate(time.Millisecond))
	} else {
		plan = f.planModels(imported)
	}
	all := byID(imported)
	maps.Copy(all, plan.Changed)
	if len(all) > maxImported {
		return Import{}, fmt.Errorf("this would make %d imported models, and the limit is %d", len(all), maxImported)
	}
	return plan, nil
}

func byID(models []pricing.Model) map[string]pricing.Model {
	found := make(map[string]pricing.Model, len(models))
	for _, m := range models {
		found[m.ID] = m
	}
	return found
}

func same(a, b pricing.Model) bool {
	return bytes.Equal(pricing.FormatList([]pricing.Model{a}), pricing.FormatList([]pricing.Model{b}))
}

func (f File) planModels(imported []pricing.Model) Import {
	inUse := byID(pricing.NewBook(imported, nil).Models(""))
	changed := map[string]pricing.Model{}
	outdated := 0
	for _, m := range f.models {
		switch was := inUse[m.ID]; {
		case !m.UpdatedAt.IsZero() && m.UpdatedAt.Before(was.UpdatedAt):
			outdated++
		case f.isLangfuse && m.Pattern == was.Pattern && m.UpdatedAt.Equal(was.UpdatedAt) && hasPricesOf(was, m):
			// The shipped model is this one, with what the other lists add.
		case !same(was, m):
			changed[m.ID] = m
		}
	}
	report := fmt.Sprintf("Of %d models, %d are new or changed.\n", len(f.models), len(changed))
	if outdated > 0 {
		report += fmt.Sprintf("%d were left out because the one in use has a later update time.\n", outdated)
	}
	return Import{changed, report}
}

// hasPricesOf reports whether a model has every tier of another, with its conditions and its prices.
func hasPricesOf(m, other pricing.Model) bool {
	for _, wanted := range other.Tiers {
		i := slices.IndexFunc(m.Tiers, func(t pricing.Tier) bool { return t.ID == wanted.ID })
		if i < 0 || !reflect.DeepEqual(m.Tiers[i].Conditions, wanted.Conditions) {
			return false
		}
		for key, price := range wanted.Prices {
			if has, found := m.Tiers[i].Prices[key]; !found || !has.Equal(price) {
				return false
			}
		}
	}
	return true
}

func (list *list) plan(imported []pricing.Model, now time.Time) Import {
	stored := byID(imported)
	changed := map[string]pricing.Model{}
	var added, repriced []string
	unchanged := 0
	listings := list.sorted(now)
	// Names without a prefix come first, since most prefixed names then have the right price already.
	before := pricing.NewBook(imported, nil)
	for _, prefixed := range []bool{false, true} {
		book := pricing.NewBook(slices.AppendSeq(slices.Clone(imported), maps.Values(changed)), nil)
		for _, l := range listings {
			if l.prefixed != prefixed {
				continue
			}
			if l.isPricedBy(book, now) {
				unchanged++
				continue
			}
			m := newModel(importedPrefix, []listing{l}, now)
			old, hadPrice := before.Match("", l.name, now)
			if old.Tokenizer != "" {
				m.Tokenizer, m.TokenizerConfig = old.Tokenizer, old.TokenizerConfig
			}
			models := priced(m, l.periods)
			switch {
			case areStored(models, stored):
				unchanged++
				continue
			case slices.ContainsFunc(models, func(m pricing.Model) bool { return m.Finish() != nil }):
				list.leaveOut(l.name, errMalformed)
				continue
			case hadPrice:
				repriced = append(repriced, l.name)
			default:
				added = append(added, l.name)
			}
			maps.Copy(changed, byID(models))
		}
	}

	var report strings.Builder
	fmt.Fprintf(&report, "%s prices %d model names:\n", list.title, len(added)+len(repriced)+unchanged)
	writeCount(&report, "had no price", added)
	writeCount(&report, "had other prices, and now have the list's", repriced)
	fmt.Fprintf(&report, "%7d are unchanged\n", unchanged)
	if len(list.leftOut) > 0 {
		report.WriteString("Entries left out:\n")
	}
	for _, reason := range slices.Sorted(maps.Keys(list.leftOut)) {
		writeCount(&report, reason, list.leftOut[reason])
	}
	return Import{changed, report.String()}
}

func writeCount(report *strings.Builder, what string, names []string) {
	fmt.Fprintf(report, "%7d %s", len(names), what)
	for i, name := range names[:min(len(names), 3)] {
		separator := ", "
		if i == 0 {
			separator = ", such as "
		}
		fmt.Fprintf(report, "%s%.80q", separator, name)
	}
	report.WriteString("\n")
}

// isPricedBy reports whether a book charges every price of the listing already, now and after each coming change.
func (l listing) isPricedBy(book *pricing.Book, now time.Time) bool {
	times := []time.Time{now}
	for _, p := range l.periods {
		if p.start.After(now) {
			times = append(times, p.start)
		}
	}
	for _, t := range times {
		m, found := book.Match("", l.name, t)
		inUse := sheetOf(m)
		p := l.at(t)
		if !found || (!inUse.charges(p.prices) && (p.hours == nil || !inUse.charges(p.pricesInHours))) {
			return false
		}
	}
	return true
}

func (s sheet) charges(other sheet) bool {
	for at, price := range other {
		if s.price(at) != price {
			return false
		}
	}
	return true
}

// areStored reports whether an earlier import stored the same models. The book may still charge other prices,
// because an operator's own model overrides them.
func areStored(models []pricing.Model, stored map[string]pricing.Model) bool {
	return !slices.ContainsFunc(models, func(m pricing.Model) bool {
		old := stored[m.ID]
		m.CreatedAt, m.UpdatedAt = old.CreatedAt, old.UpdatedAt
		return !same(old, m)
	})
}

package lists

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// Sources are the lists from which the shipped prices are made.
type Sources struct {
	Langfuse, LiteLLM, GenAI []byte
	// Date is a day on which LiteLLM's and genai-prices' lists were current.
	Date time.Time
}

// shipper merges the sources by the rules that docs/operate/prices.md gives.
type shipper struct {
	litellm, genai *list
	date           time.Time
	// notes say where the sources disagree, and what was added to Langfuse's models.
	notes []string
}

// Ship returns the models to ship, and notes on the choices that it made.
func Ship(sources Sources) (models []pricing.Model, notes []string, err error) {
	langfuse, langfuseErr := pricing.ParseList(sources.Langfuse)
	litellm, litellmErr := readPublic(sources.LiteLLM)
	genai, genaiErr := readPublic(sources.GenAI)
	if err := errors.Join(langfuseErr, litellmErr, genaiErr); err != nil {
		return nil, nil, err
	}
	if litellm == nil || genai == nil || litellm.title != litellmTitle || genai.title != genaiTitle {
		return nil, nil, errors.New("the lists must be Langfuse's, LiteLLM's and genai-prices', in that order")
	}
	s := &shipper{litellm: litellm, genai: genai, date: sources.Date}
	merged := s.merge()
	for _, m := range langfuse {
		models = append(models, s.update(m, merged)...)
	}

	// Names without a prefix come first, since most prefixed names then have the right price already.
	var added []listing
	listings := merged.sorted(s.date)
	for _, prefixed := range []bool{false, true} {
		book := pricing.BookLikeShipped(slices.Concat(models, s.grouped(added)))
		for _, l := range listings {
			if l.prefixed == prefixed && s.needs(book, l) {
				added = append(added, l)
			}
		}
		if !prefixed {
			s.followLangfuse(added, listings, models)
		}
	}
	return append(models, s.grouped(added)...), s.notes, nil
}

func (s *shipper) notef(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (s sheet) sides() string { return fmt.Sprintf("%g/%g", s.standard(input), s.standard(output)) }

// merge makes one list of the two, for the hosts whose prices are shipped.
func (s *shipper) merge() *list {
	merged := newList("")
	names := slices.Concat(slices.Collect(maps.Keys(s.genai.listings)), slices.Collect(maps.Keys(s.litellm.listings)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		l, inGenAI := s.genai.find(name)
		other, inLiteLLM := s.litellm.find(name)
		switch {
		case !inGenAI:
			l = other
		case inLiteLLM:
			l = s.mergeListings(l, other)
		}
		if isShipped(l) {
			merged.listings[name] = l
		}
	}
	return merged
}

func isShipped(l listing) bool {
	if !l.prefixed {
		return isOwnName(l.host, l.name)
	}
	return ownNames[l.host] != nil || slices.Contains(otherShippedHosts, l.host)
}

// mergeListings takes genai-prices' listing, which has dates, and adds what only LiteLLM knows.
func (s *shipper) mergeListings(genai, litellm listing) listing {
	theirs := litellm.at(s.date)
	current := genai.at(s.date)
	matches := func(p period) bool {
		return p.prices.agreesWith(theirs.prices) || (p.hours != nil && p.pricesInHours.agreesWith(theirs.prices))
	}
	if !slices.ContainsFunc(genai.periods, matches) {
		if len(genai.periods) == 1 {
			s.notef("%s: took LiteLLM's %s, not genai-prices' undated %s",
				genai.name, theirs.prices.sides(), current.prices.sides())
			return litellm
		}
		s.notef("%s: took genai-prices' dated %s, not LiteLLM's %s",
			genai.name, current.prices.sides(), theirs.prices.sides())
	}
	genai.periods = slices.Clone(genai.periods)
	for i, p := range genai.periods {
		switch {
		case !matches(p):
		case theirs.hours != nil:
			// Only LiteLLM has the days of the week.
			theirs.start = p.start
			genai.periods[i] = theirs
		case p.hours == nil:
			genai.periods[i].prices = p.prices.filledFrom(theirs.prices)
		}
	}
	return genai
}

// current returns the two lists' current prices for a name. A list that lacks the name gives nil.
func (s *shipper) current(name string) (genai, litellm sheet) {
	prices := func(list *list) sheet {
		if l, found := list.find(name); found {
			return l.at(s.date).prices
		}
		return nil
	}
	return prices(s.genai), prices(s.litellm)
}

// agreed reports whether both lists have a name, with the same prices for its input and output.
func (s *shipper) agreed(name string) bool {
	genai, litellm := s.current(name)
	return genai != nil && litellm != nil && genai.agreesWith(litellm)
}

// needs reports whether a listing must become a model, given the models so far.
func (s *shipper) needs(book *pricing.Book, l listing) bool {
	m, found := book.Match("", l.name, s.date)
	if !found {
		return true
	}
	inUse, listed := sheetOf(m), l.at(s.date)
	if inUse.agreesWith(listed.prices) || (listed.hours != nil && inUse.agreesWith(listed.pricesInHours)) {
		// Langfuse's patterns leave out most snapshots.
		return l.snapshots && !l.prefixed
	}
	if strings.HasPrefix(m.ID, pricing.PublicListPrefix) {
		return true
	}
	if s.agreed(l.name) && !matchesAsSent(m, l.name) {
		return true
	}
	s.notef("%s: kept Langfuse's %s, not %s", l.name, inUse.sides(), listed.prices.sides())
	return false
}

// followLangfuse gives the other names of one of Langfuse's models the same prices as it has, at all times.
func (s *shipper) followLangfuse(added, all []listing, langfuse []pricing.Model) {
	book := pricing.BookLikeShipped(langfuse)
	byFamily := map[string][]period{}
	for _, l := range all {
		m, found := book.Match("", l.name, s.date)
		if !found || l.prefixed || byFamily[l.family] != nil || !sheetOf(m).agreesWith(l.at(s.date).prices) {
			continue
		}
		for _, version := range langfuse {
			if version.Pattern == m.Pattern {
				start := cmp.Or(version.StartDate, &time.Time{})
				byFamily[l.family] = append(byFamily[l.family], period{start: *start, prices: sheetOf(version)})
			}
		}
	}
	for i, l := range added {
		followed := listing{periods: byFamily[l.family]}
		if followed.periods != nil && followed.at(s.date).prices.agreesWith(l.at(s.date).prices) {
			added[i].periods = followed.periods
		}
	}
}

// grouped returns the models for some listings, in which the names of one family with the same prices share a model.
func (s *shipper) grouped(listings []listing) []pricing.Model {
	groups := map[string][]listing{}
	for _, l := range listings {
		key := fmt.Sprint(l.family, l.periods)
		groups[key] = append(groups[key], l)
	}
	firstDate := s.genai.firstDate()
	var models []pricing.Model
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		group := groups[key]
		// The model is named as its family is, or else by its shortest name.
		length := func(l listing) int {
			if strings.HasSuffix("/"+l.family, "/"+l.name) {
				return len(l.name) - len(l.family)
			}
			return len(l.name)
		}
		slices.SortFunc(group, func(a, b listing) int {
			return cmp.Or(length(a)-length(b), cmp.Compare(a.name, b.name))
		})
		m := newModel(pricing.PublicListPrefix, group, s.date)
		m.StartDate = &firstDate
		periods := slices.Clone(group[0].periods)
		if len(periods) > 1 && !periods[1].start.After(firstDate) {
			periods = periods[1:]
		}
		models = append(models, priced(m, periods)...)
	}
	return models
}

// firstDate returns the day of the first change that the list records. It says nothing of the prices before then.
func (list *list) firstDate() time.Time {
	var first time.Time
	for _, l := range list.listings {
		if len(l.periods) > 1 && (first.IsZero() || l.periods[1].start.Before(first)) {
			first = l.periods[1].start
		}
	}
	return first
}

// Package lists makes models of the public price lists of LiteLLM and genai-prices, for the shipped prices and for
// an import.
package lists

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/pricing/tokens"
)

// listing is what a list says of one model name.
type listing struct {
	// name is in lower case. It starts with the host and a slash if prefixed is set.
	name     string
	host     string
	prefixed bool
	// family is the same for the names of one model.
	family string
	// snapshots says that the prices also hold for the name with a date or a version after it.
	snapshots bool
	// periods are in order of time, and the first has no start.
	periods []period
}

// period is the prices from one change to the next.
type period struct {
	start  time.Time
	prices sheet
	// During hours, if there are any, pricesInHours hold instead.
	hours         []pricing.Hours
	pricesInHours sheet
}

// at returns the period that a time falls in.
func (l listing) at(t time.Time) period {
	current := l.periods[0]
	for _, p := range l.periods {
		if !p.start.After(t) {
			current = p
		}
	}
	return current
}

// Why an entry of a list is left out. Each text follows a count in the report.
var (
	errNotTokens = errors.New("not priced by the token")
	errFree      = errors.New("free, or without a price")
	errMalformed = errors.New("with a name, price or date that cannot be read")
	errNoName    = errors.New("matched only by an open-ended pattern")
	errAnyHost   = errors.New("named like open weights, whose price depends on the host")
	errCondition = errors.New("priced by a condition that a model cannot have")
)

// list is a public list that has been read.
type list struct {
	title    string
	listings map[string]listing // by name
	// leftOut holds the names of the entries that gave no listing, by the reason.
	leftOut map[string][]string
}

func newList(title string) *list {
	return &list{title: title, listings: map[string]listing{}, leftOut: map[string][]string{}}
}

func (list *list) leaveOut(name string, reason error) {
	list.leftOut[reason.Error()] = append(list.leftOut[reason.Error()], name)
}

// validName keeps out what a price file could not hold.
var validName = regexp.MustCompile(`^[\w@~][\w.:/@~+=\[\]-]{0,200}$`)

// add stores a host's model under its prefixed name, and under the plain one if that is the host's own.
func (list *list) add(l listing) {
	prefixed := l
	prefixed.name = l.host + "/" + l.name
	prefixed.prefixed = true
	switch {
	case !validName.MatchString(prefixed.name):
		list.leaveOut(prefixed.name, errMalformed)
	case weightsRepository.MatchString(prefixed.name):
		list.leaveOut(prefixed.name, errAnyHost)
	default:
		list.put(prefixed)
		if isOwnName(l.host, l.name) {
			list.put(l)
		}
	}
}

// put stores a listing under its name. The first listing of a name wins.
func (list *list) put(l listing) {
	first, taken := list.listings[l.name]
	switch {
	case !taken && validName.MatchString(l.name):
		list.listings[l.name] = l
	case taken && l.snapshots && first.family == l.family:
		first.snapshots = true
		list.listings[l.name] = first
	}
}

// maxPrice, for a million tokens, is far above any real price. A list has such figures when it mistakes the unit.
const maxPrice = 5000

// complete checks the prices that were read for an entry, and brings them into the form that a model needs.
func (s sheet) complete(inputOnly bool) error {
	for at, price := range s {
		if !(price >= 0 && price <= maxPrice) || at.above < 0 {
			return errMalformed
		}
		// Lists write 0 for a part or a tier that is not charged separately. Cache reads, though, can be free.
		isSide := at == slot{key: input} || (at == slot{key: output} && !inputOnly)
		if price == 0 && !isSide && at.key != cacheRead {
			delete(s, at)
		}
	}
	// A model that only draws or speaks has no price for text.
	for _, key := range []string{outputImage, outputAudio} {
		if !s.has(slot{key: output}) && s.has(slot{key: key}) {
			s.rename(key, output)
		}
	}
	switch {
	case s.standard(input) == 0 && s.standard(output) == 0:
		return errFree
	case !s.has(slot{key: input}) || (!s.has(slot{key: output}) && !inputOnly):
		return errNotTokens
	}
	s.dropRedundant()
	return nil
}

func (s sheet) rename(from, to string) {
	for _, l := range s.levels() {
		if price, found := s[slot{l, from}]; found {
			delete(s, slot{l, from})
			s[slot{l, to}] = price
		}
	}
}

// find returns the listing that holds for a name.
func (list *list) find(name string) (listing, bool) {
	if l, found := list.listings[name]; found {
		return l, true
	}
	l := list.listings[pricing.WithoutSnapshot(name)]
	found := l.snapshots
	l.name = name
	l.snapshots = false
	return l, found
}

// sorted returns the listings by name. A listing no longer covers its snapshots if one of them has another price.
func (list *list) sorted(now time.Time) []listing {
	listings := maps.Clone(list.listings)
	for name, snapshot := range list.listings {
		base := listings[pricing.WithoutSnapshot(name)]
		if base.snapshots && !base.at(now).prices.agreesWith(snapshot.at(now).prices) {
			base.snapshots = false
			listings[base.name] = base
		}
	}
	return slices.SortedFunc(maps.Values(listings), func(a, b listing) int { return cmp.Compare(a.name, b.name) })
}

// pattern matches the names of some listings.
func pattern(listings []listing) string {
	var alternatives, withSnapshots []string
	for _, l := range listings {
		quoted := regexp.QuoteMeta(l.name)
		switch {
		case strings.HasPrefix(l.name, "ft:"):
			// The name of a fine-tune goes on with its owner and its id.
			alternatives = append(alternatives, quoted+"(:.+)?")
		case l.snapshots:
			withSnapshots = append(withSnapshots, quoted)
		default:
			alternatives = append(alternatives, quoted)
		}
	}
	if withSnapshots != nil {
		alternatives = append(alternatives, "("+strings.Join(withSnapshots, "|")+")"+pricing.SnapshotSuffix)
	}
	return "(?i)^(" + strings.Join(alternatives, "|") + ")$"
}

// newModel returns a model without prices for some listings, named after the first.
func newModel(idPrefix string, listings []listing, date time.Time) pricing.Model {
	name := listings[0].name
	m := pricing.Model{ID: idPrefix + name, Name: name, Pattern: pattern(listings), CreatedAt: date, UpdatedAt: date}
	switch {
	case strings.Contains(name, "claude-"):
		m.Tokenizer = tokens.Claude
	case tokens.UsesO200k(name) && !notText.MatchString(name):
		m.Tokenizer, m.TokenizerConfig = tokens.OpenAI, []byte(`{"tokenizerModel":"gpt-4o"}`)
	}
	return m
}

// notText matches the names of models whose tokens cannot be counted from the stored text.
var notText = regexp.MustCompile(`audio|realtime|transcribe|tts|image`)

// priced returns a copy of a model for each of the periods, and one more for a period's special hours.
func priced(base pricing.Model, periods []period) []pricing.Model {
	var models []pricing.Model
	for _, p := range periods {
		m := base
		if !p.start.IsZero() {
			m.StartDate = &p.start
			m.ID += "@" + p.start.Format(time.DateOnly)
		}
		m.Tiers = p.prices.tiers(m.ID)
		models = append(models, m)
		if p.hours != nil {
			m.ID += "@hours"
			m.Hours = p.hours
			m.Tiers = p.pricesInHours.tiers(m.ID)
			models = append(models, m)
		}
	}
	return models
}

// samePrices reports whether two periods differ only in their start.
func (p period) samePrices(other period) bool {
	return maps.Equal(p.prices, other.prices) && maps.Equal(p.pricesInHours, other.pricesInHours) &&
		fmt.Sprint(p.hours) == fmt.Sprint(other.hours)
}

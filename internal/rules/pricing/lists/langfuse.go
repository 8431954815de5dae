package lists

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

func matchesAsSent(m pricing.Model, name string) bool {
	matched, _ := regexp.MatchString(m.Pattern, name)
	return matched
}

// update returns one of Langfuse's models with what it lacks, followed by a model for each later change of its price.
func (s *shipper) update(m pricing.Model, merged *list) []pricing.Model {
	name := s.makersName(m, merged)
	if name == "" {
		return []pricing.Model{m}
	}
	own, l := sheetOf(m), merged.listings[name]
	m = s.amend(m, name)
	if !s.agreed(name) {
		return []pricing.Model{m}
	}

	// Langfuse's price holds until the last period that has it ends.
	last := -1
	for i, p := range l.periods {
		if !p.start.After(s.date) && p.prices.agreesWith(own) {
			last = i
		}
	}
	changes := slices.Clone(l.periods[last+1:])
	if last < 0 {
		// No list has Langfuse's price at any time. Earlier calls keep it, and the agreed one holds from now.
		changes = slices.DeleteFunc(changes, func(p period) bool { return !p.start.After(s.date) })
		changes = slices.Insert(changes, 0, period{start: s.date, prices: l.at(s.date).prices})
	}
	for i, p := range changes {
		changes[i].prices = p.prices.filledFrom(own.searches())
		s.notef("%s: %s becomes %s on %s", m.Name, own.sides(), p.prices.sides(), p.start.Format(time.DateOnly))
	}
	later := m
	later.UpdatedAt = s.date
	return append([]pricing.Model{m}, priced(later, changes)...)
}

// makersName returns a name by which the other lists have the model, if possible one on whose price they agree.
// A cloud's name does not count, since a cloud may charge more for the same model.
func (s *shipper) makersName(m pricing.Model, merged *list) string {
	pattern, err := regexp.Compile(m.Pattern)
	if err != nil {
		return ""
	}
	var names []string
	for name, l := range merged.listings {
		if !l.prefixed && l.host != "bedrock" && pattern.MatchString(name) {
			names = append(names, name)
		}
	}
	if names == nil {
		return ""
	}
	slices.Sort(names)
	return names[max(slices.IndexFunc(names, s.agreed), 0)]
}

// searches returns the standard prices that are not for tokens.
func (s sheet) searches() sheet {
	searches := maps.Clone(s)
	maps.DeleteFunc(searches, func(at slot, _ float64) bool {
		return at.level != level{} || usage.QuantityOf(at.key) != usage.NotTokens
	})
	return searches
}

// amend adds to a model the prices that it lacks, from lists that agree with it on input and output. A new key or
// threshold would change the cost of ordinary calls, and so needs both lists. One list is enough for a service tier.
func (s *shipper) amend(m pricing.Model, name string) pricing.Model {
	own := sheetOf(m)
	genai, litellm := s.current(name)
	if !genai.agreesWith(own) {
		genai = sheet{}
	}
	if !litellm.agreesWith(own) {
		litellm = sheet{}
	}
	confirmed := func(at slot) bool {
		return own.has(at) || (genai.has(at) && litellm.has(at) && agree(genai[at], litellm[at]))
	}
	amended := maps.Clone(own)
	for at, price := range genai.filledFrom(litellm) {
		if !own.has(at) && confirmed(slot{key: at.key}) && confirmed(slot{level{above: at.above}, input}) {
			amended[at] = price
		}
	}
	newKeys := slices.DeleteFunc(amended.keys(), func(key string) bool { return own.has(slot{key: key}) })

	var tiers []pricing.Tier
	var newTiers []string
	for _, l := range amended.levels() {
		tier := amended.tier(m.ID, l)
		i := slices.IndexFunc(m.Tiers, func(t pricing.Tier) bool {
			tierLevel, _ := levelOf(t)
			return tierLevel == l
		})
		if i < 0 {
			newTiers = append(newTiers, tier.Name)
			tiers = append(tiers, tier)
			continue
		}
		kept := m.Tiers[i]
		kept.Prices = maps.Clone(kept.Prices)
		for _, key := range newKeys {
			kept.Prices[key] = tier.Prices[key]
		}
		tiers = append(tiers, kept)
	}
	if len(newKeys)+len(newTiers) == 0 || len(tiers) != len(m.Tiers)+len(newTiers) {
		// Either nothing is lacking, or the model has a tier of a kind that would be lost here.
		return m
	}
	s.notef("%s: added the keys %q and the tiers %q", m.Name, newKeys, newTiers)
	// The update time stays, or this would hide a price that an operator has imported for the model.
	m.Tiers = numbered(tiers)
	return m
}

package lists

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// genaiKeys gives the usage key of each of genai-prices' prices, which are for a million tokens.
var genaiKeys = map[string]string{
	"input_mtok":            input,
	"output_mtok":           output,
	"cache_read_mtok":       cacheRead,
	"cache_write_mtok":      cacheWrite,
	"cache_write_5m_mtok":   cacheWrite5m,
	"cache_write_1h_mtok":   cacheWrite1h,
	"input_audio_mtok":      inputAudio,
	"cache_audio_read_mtok": cachedAudio,
	"input_image_mtok":      inputImage,
	"output_reasoning_mtok": outputReasoning,
	"output_audio_mtok":     outputAudio,
	"output_image_mtok":     outputImage,
}

// maxChanges bounds the prices and the variants of one entry, every one of which can start a period.
const maxChanges = 100

// datedPattern matches a regular expression for a name and a date, such as ^acme\.1-\d{8}$.
var datedPattern = regexp.MustCompile(`^\^((?:[\w/:-]|\\\.)+?)(?:-|\[-@\])\\d\{[48]\}`)

// genaiProviders returns the providers in genai-prices' data.json, or nil for another document.
func genaiProviders(document jsonv.Value) []jsonv.Value {
	if document.Kind() == jsonv.Object {
		document = document.Get("providers")
	}
	providers := document.Items()
	if len(providers) == 0 || !providers[0].Get("models").IsSet() {
		return nil
	}
	return providers
}

func readGenAI(providers []jsonv.Value) *list {
	list := newList(genaiTitle)
	for _, provider := range providers {
		for _, model := range provider.Get("models").Items() {
			id := model.Get("id").Str()
			host := genaiHost(provider.Get("id").Str(), id)
			family := strings.ToLower(host + "/" + id)
			listings := genaiNames(model.Get("match"))
			periods, err := genaiPeriods(model)
			if err == nil && listings == nil {
				err = errNoName
			}
			if err != nil {
				list.leaveOut(family, err)
				continue
			}
			for _, l := range listings {
				l.name = strings.ToLower(l.name)
				l.host = host
				l.family = family
				l.periods = periods
				list.add(l)
			}
		}
	}
	return list
}

// genaiHost returns the routing prefix of a provider's model.
func genaiHost(provider, model string) string {
	switch {
	case provider == "google" && !strings.HasPrefix(model, "gem"):
		return "vertex_ai"
	case provider == "moonshotai":
		return "moonshot"
	default:
		return pricing.Host(strings.Replace(provider, "huggingface_", "huggingface/", 1))
	}
}

// genaiNames returns listings with the names that a clause matches. A clause that leaves the end of a name open
// counts only for the name and its snapshots, since it would also match the next model of a similar name.
func genaiNames(clause jsonv.Value) []listing {
	var names []listing
	for _, m := range clause.Members() {
		text := strings.TrimPrefix(m.Value.Str(), "/")
		switch m.Key {
		case "or":
			for _, item := range m.Value.Items() {
				names = append(names, genaiNames(item)...)
			}
		case "and":
			// The further clauses only narrow the open end of the first.
			if items := m.Value.Items(); len(items) > 0 {
				names = append(names, genaiNames(items[0])...)
			}
		case "equals", "ends_with":
			names = append(names, listing{name: text})
		case "starts_with", "contains":
			name := strings.TrimSuffix(text, "@")
			if name == strings.TrimRight(name, "-.:") {
				names = append(names, listing{name: name, snapshots: true})
			}
		case "regex":
			if parts := datedPattern.FindStringSubmatch(text); parts != nil {
				names = append(names, listing{name: strings.ReplaceAll(parts[1], `\`, ""), snapshots: true})
			}
		}
	}
	return slices.DeleteFunc(names, func(l listing) bool { return l.name == "" })
}

func genaiPeriods(model jsonv.Value) ([]period, error) {
	changes := model.Get("prices").Items()
	variants := model.Get("price_variants").Items()
	if model.Get("prices").Kind() == jsonv.Object {
		changes = []jsonv.Value{model}
	}
	if len(changes) == 0 {
		return nil, errFree
	}
	if len(changes)+len(variants) > maxChanges {
		return nil, errMalformed
	}
	standard, err := genaiStandard(changes)
	if err != nil {
		return nil, err
	}
	periods, err := withVariants(listing{periods: standard}, variants)
	if err != nil {
		return nil, err
	}

	otherUnit := slices.ContainsFunc(changes[len(changes)-1].Get("prices").Members(), func(m jsonv.Member) bool {
		return !strings.HasSuffix(m.Key, "_mtok")
	})
	for _, p := range periods {
		// Without a price for output, a model either has none, as for embeddings, or charges in another unit.
		inputOnly := !p.prices.has(slot{key: output})
		if inputOnly && otherUnit {
			return nil, errNotTokens
		}
		err := p.prices.complete(inputOnly)
		if p.hours != nil {
			err = cmp.Or(err, p.pricesInHours.complete(inputOnly))
		}
		if err != nil {
			return nil, err
		}
	}
	return slices.CompactFunc(periods, period.samePrices), nil
}

// genaiStandard reads a model's standard prices. Prices for some hours belong to the dated ones before them.
func genaiStandard(changes []jsonv.Value) ([]period, error) {
	periods := []period{{prices: genaiPrices(changes[0], "")}}
	for _, change := range changes[1:] {
		last := &periods[len(periods)-1]
		prices := genaiPrices(change, "")
		constraint := change.Get("constraint")
		if constraint.Get("start_time").IsSet() {
			from, until := clock(constraint.Get("start_time")), clock(constraint.Get("end_time"))
			hours, err := pricing.ParseHours(from + "-" + until)
			if err != nil || (last.hours != nil && !maps.Equal(last.pricesInHours, prices)) {
				return nil, errCondition
			}
			last.hours = append(last.hours, hours)
			last.pricesInHours = prices
			continue
		}
		start, err := time.Parse(time.DateOnly, constraint.Get("start_date").Str())
		if err != nil || !start.After(last.start) {
			return nil, errMalformed
		}
		periods = append(periods, period{start: start, prices: prices})
	}
	return periods, nil
}

// clock returns the hour and minute of a time of day in UTC, and other text as it is.
func clock(v jsonv.Value) string {
	return strings.TrimSuffix(strings.TrimSuffix(v.Str(), ":00Z"), ":00+00:00")
}

// variant is the prices of one service from some day on.
type variant struct {
	service string
	start   time.Time
	prices  sheet
}

// withVariants adds the services' prices to the standard ones, with a new period wherever either changes.
func withVariants(standard listing, items []jsonv.Value) ([]period, error) {
	var variants []variant
	earliest := map[string]time.Time{}
	for _, item := range items {
		v := variant{service: genaiService(item.Get("when"))}
		if v.service == "" {
			continue
		}
		if constraint := item.Get("constraint"); constraint.IsSet() {
			start, err := time.Parse(time.DateOnly, constraint.Get("start_date").Str())
			if err != nil {
				return nil, errCondition
			}
			v.start = start
		}
		v.prices = genaiPrices(item, v.service)
		variants = append(variants, v)
		if first, found := earliest[v.service]; !found || v.start.Before(first) {
			earliest[v.service] = v.start
		}
	}

	var starts []time.Time
	for _, p := range standard.periods {
		starts = append(starts, p.start)
	}
	for i, v := range variants {
		// A service's first date only says when the list added the service. Its prices are as old as the standard ones.
		if v.start.Equal(earliest[v.service]) {
			variants[i].start = standard.at(v.start).start
		}
		starts = append(starts, variants[i].start)
	}
	slices.SortFunc(starts, time.Time.Compare)

	var periods []period
	for _, start := range slices.CompactFunc(starts, time.Time.Equal) {
		p := standard.at(start)
		p.start = start
		p.prices = maps.Clone(p.prices)
		for _, v := range variants {
			if !v.start.After(start) {
				p.prices.addVariant(v)
			}
		}
		periods = append(periods, p)
	}
	return periods, nil
}

// addVariant adds a variant's prices for the keys that no earlier variant has priced for its service.
func (s sheet) addVariant(v variant) {
	earlier := maps.Clone(s)
	for at, price := range v.prices {
		if !earlier.has(slot{level{service: v.service}, at.key}) {
			s[at] = price
		}
	}
}

func genaiService(when jsonv.Value) string {
	conditions := when.Members()
	if len(conditions) != 1 {
		return ""
	}
	parameter := strings.Replace(conditions[0].Key, "processing", "service_tier", 1)
	return serviceOf(parameter, conditions[0].Value.Str())
}

// genaiPrices reads the "prices" of an object. Each is a number, or a base price and those above some input lengths.
func genaiPrices(holder jsonv.Value, service string) sheet {
	prices := sheet{}
	for _, m := range holder.Get("prices").Members() {
		key := genaiKeys[m.Key]
		if key == "" || !m.Value.IsSet() {
			continue
		}
		base := m.Value
		if base.Kind() == jsonv.Object {
			base = base.Get("base")
		}
		prices[slot{level{service, 0}, key}] = rounded(number(base))
		for _, tier := range m.Value.Get("tiers").Items() {
			prices[slot{level{service, int(number(tier.Get("start")))}, key}] = rounded(number(tier.Get("price")))
		}
	}
	return prices
}

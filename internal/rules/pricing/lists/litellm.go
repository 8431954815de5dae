package lists

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// litellmKeys gives the usage key of each of LiteLLM's prices, which are for one token.
var litellmKeys = map[string]string{
	"input_cost_per_token":                      input,
	"output_cost_per_token":                     output,
	"cache_read_input_token_cost":               cacheRead,
	"cache_creation_input_token_cost":           cacheWrite,
	"cache_creation_input_token_cost_above_1hr": cacheWrite1h,
	"input_cost_per_audio_token":                inputAudio,
	"cache_read_input_audio_token_cost":         cachedAudio,
	"input_cost_per_image_token":                inputImage,
	"output_cost_per_reasoning_token":           outputReasoning,
	"output_cost_per_audio_token":               outputAudio,
	"output_cost_per_image_token":               outputImage,
}

var (
	// litellmField splits a field into the price, the thousands of input tokens above which it holds, and the service.
	litellmField = regexp.MustCompile(`^(.+?)(?:_above_(\d{1,5})k_tokens)?(?:_(flex|priority|ultrafast)|_(batch)es)?$`)
	// litellmRegion matches the region or the area before the name of a model.
	litellmRegion = regexp.MustCompile(`^((us|eu|apac|global[a-z-]*|us-gov|[a-z-]+-\d)/)?` +
		`((us|eu|apac|au|jp|ca|in|global|us-gov)\.)?`)
)

func isLiteLLM(document jsonv.Value) bool {
	return slices.ContainsFunc(document.Members(), func(m jsonv.Member) bool {
		return m.Value.Get("litellm_provider").IsSet() || m.Value.Get("input_cost_per_token").IsSet()
	})
}

// readLiteLLM reads model_prices_and_context_window.json, which is an object of entries by model name.
func readLiteLLM(document jsonv.Value) *list {
	entries := map[string]jsonv.Value{}
	for _, m := range document.Members() {
		entries[m.Key] = m.Value
	}
	// These two describe the file.
	delete(entries, "sample_spec")
	delete(entries, "fallback_generalizations")

	list := newList(litellmTitle)
	var listings, plain []listing
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[key]
		if target := entry.Get("alias_of"); target.IsSet() {
			entry = entries[target.Str()]
		}
		periods, err := litellmPeriods(entry)
		if err != nil {
			list.leaveOut(key, err)
			continue
		}
		host, name, prefixed := strings.Cut(key, "/")
		if !prefixed {
			host, name = litellmProvider(entry), key
		}
		l := listing{name: strings.ToLower(name), host: pricing.Host(host), periods: periods}
		l.family = l.host + "/" + pricing.WithoutSnapshot(litellmRegion.ReplaceAllString(l.name, ""))
		listings = append(listings, l)
		if !prefixed {
			plain = append(plain, l)
		}
	}
	// Where two hosts have a name as their own, the first in the alphabet takes it: Google's own API, not Vertex AI.
	slices.SortStableFunc(listings, func(a, b listing) int { return cmp.Compare(a.host, b.host) })
	for _, l := range listings {
		list.add(l)
	}
	// LiteLLM's users call a model by its key, such as one that they added to the list.
	for _, l := range plain {
		list.put(l)
	}
	return list
}

func litellmProvider(entry jsonv.Value) string {
	provider := cmp.Or(entry.Get("litellm_provider").Str(), "openai")
	if strings.HasPrefix(provider, "vertex_ai-") {
		return "vertex_ai"
	}
	return provider
}

func litellmPeriods(entry jsonv.Value) ([]period, error) {
	mode := entry.Get("mode").Str()
	complete := func(s sheet) error {
		err := s.complete(mode == "embedding")
		if s.standard(output) == 0 && hasOtherUnit(entry) && mode != "embedding" {
			return errNotTokens
		}
		return err
	}
	first := period{prices: litellmPrices(entry, sheet{})}
	for _, band := range entry.Get("tiered_pricing").Items() {
		bounds := band.Get("range").Items()
		if len(bounds) == 0 {
			return nil, errNotTokens
		}
		above, _ := bounds[0].Float()
		for at, price := range litellmPrices(band, sheet{}) {
			at.above = int(above)
			first.prices[at] = price
		}
	}
	if factor, found := entry.Get("provider_specific_entry").Get("fast").Float(); found {
		for _, key := range first.prices.keys() {
			first.prices[slot{level{service: "speed"}, key}] = rounded(factor * first.prices.standard(key))
		}
	}
	if err := complete(first.prices); err != nil {
		return nil, err
	}
	if offPeak := entry.Get("off_peak_pricing"); offPeak.IsSet() {
		var err error
		first.hours, err = litellmHours(offPeak)
		first.pricesInHours = litellmPrices(offPeak, first.prices)
		if err := cmp.Or(err, complete(first.pricesInHours)); err != nil {
			return nil, err
		}
	}

	periods := []period{first}
	for _, change := range entry.Get("scheduled_pricing").Items() {
		last := periods[len(periods)-1]
		start, err := time.Parse(time.RFC3339, change.Get("effective_at").Str())
		next := period{start: start.UTC(), prices: litellmPrices(change, last.prices)}
		if err != nil || !start.After(last.start) || complete(next.prices) != nil {
			return nil, errMalformed
		}
		periods = append(periods, next)
	}
	return periods, nil
}

// hasOtherUnit reports whether an entry charges for seconds, images or the like.
func hasOtherUnit(entry jsonv.Value) bool {
	return slices.ContainsFunc(entry.Members(), func(m jsonv.Member) bool {
		price, _ := m.Value.Float()
		return price > 0 && strings.Contains(m.Key, "cost_per_") && !strings.Contains(m.Key, "token")
	})
}

// litellmPrices returns a sheet with an object's prices laid over it.
func litellmPrices(object jsonv.Value, base sheet) sheet {
	prices := maps.Clone(base)
	for _, m := range object.Members() {
		if !strings.Contains(m.Key, "cost") || !m.Value.IsSet() {
			continue
		}
		parts := litellmField.FindStringSubmatch(m.Key)
		if parts == nil || litellmKeys[parts[1]] == "" {
			continue
		}
		thousands, _ := strconv.Atoi(parts[2])
		at := slot{level{parts[3] + parts[4], thousands * 1000}, litellmKeys[parts[1]]}
		prices[at] = rounded(number(m.Value) * 1e6)
	}
	return prices
}

// number returns a JSON number, or one in a string. For anything else it returns -1, which is no valid price.
func number(v jsonv.Value) float64 {
	n, err := strconv.ParseFloat(v.Text(), 64)
	if err != nil {
		return -1
	}
	return n
}

func litellmHours(offPeak jsonv.Value) ([]pricing.Hours, error) {
	if zone := offPeak.Get("weekday_timezone"); zone.IsSet() && zone.Str() != "UTC" {
		return nil, errCondition
	}
	var all []pricing.Hours
	for _, window := range append([]jsonv.Value{offPeak}, offPeak.Get("windows").Items()...) {
		spans := window.Get("hours_utc").Items()
		if one := window.Get("hours_utc"); one.Kind() == jsonv.String {
			spans = []jsonv.Value{one}
		}
		for _, span := range spans {
			hours, err := pricing.ParseHours(span.Str())
			if err != nil {
				return nil, errMalformed
			}
			for _, item := range window.Get("weekdays").Items() {
				day, _ := item.Int() // from 1 for Monday
				if day < 1 || day > 7 {
					return nil, errMalformed
				}
				hours.Days = append(hours.Days, time.Weekday(day%7))
			}
			all = append(all, hours)
		}
	}
	return all, nil
}

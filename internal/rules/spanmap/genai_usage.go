package spanmap

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// countPrefixes start the attributes that hold one count each.
var countPrefixes = []string{"gen_ai.usage.", "llm.token_count.", "llm.usage.", "anthropic.usage.cache_creation."}

// oldTotalKey is the total of OpenLLMetry's earlier releases.
const oldTotalKey = "llm.usage.total_tokens"

// genAIUsage reads the counts that have an attribute each. By the conventions, a side includes its parts.
func genAIUsage(s *span) (usage.Report, bool) {
	report := s.countAttributes(usage.Within)
	if report.Empty() {
		return report, false
	}
	object := s.usageObjects.first(s)
	if object.Kind() == jsonv.Object {
		// The attributes have the counts, so an odd value in the object is no loss.
		var ignored row.Adjustments
		report.AddParts(usage.ReportOf(object, &ignored))
	}
	return report, true
}

// countAttributes reports the counts that have an attribute each. The cache's counts get the given placement.
func (s *span) countAttributes(cache usage.Placement) (report usage.Report) {
	counts := s.appendUnder(nil, countPrefixes...)
	if counts == nil {
		return report
	}
	if total, ok := s.count(s.get(oldTotalKey)); ok {
		report.Hint(total)
		i := slices.IndexFunc(counts, func(m jsonv.Member) bool { return m.Key == "total_tokens" })
		counts = slices.Delete(counts, i, i+1)
	}
	counts = withBreakdowns(counts)
	slices.SortStableFunc(counts, func(a, b jsonv.Member) int { return preferenceOf(a.Key) - preferenceOf(b.Key) })
	for _, m := range counts {
		s.addAttribute(&report, m, cache)
	}
	return report
}

// preferenceOf ranks the names of one count: the conventions' own first, and a provider's raw details last.
func preferenceOf(name string) int {
	switch {
	case strings.HasPrefix(name, "details."):
		return 2
	case name == "prompt_tokens", name == "completion_tokens", strings.HasSuffix(name, ".input_tokens"):
		return 0
	default:
		return 1
	}
}

// withBreakdowns replaces each attribute that holds an object of counts by those counts.
func withBreakdowns(attributes []jsonv.Member) []jsonv.Member {
	for i := 0; i < len(attributes); i++ {
		name := attributes[i].Key
		value := parseCounts(attributes[i].Value)
		pastLimits := strings.Count(name, ".") > maxBreakdownDepth || len(name) > maxBreakdownName
		if value.Kind() != jsonv.Object || pastLimits {
			continue
		}
		attributes[i].Value = jsonv.Value{}
		for _, m := range value.Members() {
			attributes = append(attributes, member(name+"."+m.Key, m.Value))
		}
	}
	return attributes
}

// Every count of a breakdown repeats its name, so these limits bound the work for a malicious breakdown.
const (
	maxBreakdownDepth = 2
	maxBreakdownName  = 100
)

var pythonToJSON = strings.NewReplacer("'", `"`, "None", "null", "True", "true", "False", "false")

// parseCounts parses an object of counts that is given as JSON, or as Python prints it.
// LangSmith and LiteLLM send the latter.
func parseCounts(v jsonv.Value) jsonv.Value {
	if !strings.HasPrefix(v.Str(), "{") {
		return v
	}
	return jsonv.NewString(pythonToJSON.Replace(v.Str())).Parsed()
}

// addAttribute adds a count under Tracefold's name for it. A count of something else keeps its own name.
// A breakdown that has no price of its own is left out, because its side has those tokens.
func (s *span) addAttribute(report *usage.Report, m jsonv.Member, cache usage.Placement) {
	name := strings.TrimPrefix(m.Key, "details.")
	q := usage.QuantityOfName(name)
	isNested := strings.Contains(m.Key, ".")
	switch {
	case !m.Value.IsSet() || strings.Contains(name, "cost") || name == usage.ServiceTier || name == usage.Speed:
	case q == usage.Input || q == usage.Output:
		s.addSide(report, q, m.Value)
	case q.Key() != "":
		placement := usage.Within
		if q >= usage.CacheRead && q <= usage.CacheWrite1h {
			placement = cache
		}
		s.addCount(report, q, placement, m.Value)
	case q.IsPart():
		if key := usage.TierKey(q, name); key != "" && !report.Has(q) {
			s.addNamed(report, key, q, m.Value)
		}
	case q == usage.NotTokens || !isNested || !strings.Contains(strings.ToLower(name), "token"):
		s.addNamed(report, name, q, m.Value)
	}
}

// addSide takes a negative count, which is how some frameworks say that they have none, as 0.
func (s *span) addSide(report *usage.Report, side usage.Quantity, v jsonv.Value) {
	number, _ := otlp.Number(v)
	if f, _ := number.Float(); f < 0 {
		v = jsonv.NewInt(0)
	}
	s.addCount(report, side, usage.Within, v)
}

func (s *span) addNamed(report *usage.Report, key string, q usage.Quantity, v jsonv.Value) {
	if n, ok := s.count(v); ok {
		report.Add(key, q, n, usage.Within)
	}
}

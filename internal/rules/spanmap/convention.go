package spanmap

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// The observation types.
const (
	typeSpan       = "SPAN"
	typeGeneration = "GENERATION"
	typeEvent      = "EVENT"
	typeEmbedding  = "EMBEDDING"
	typeAgent      = "AGENT"
	typeTool       = "TOOL"
	typeChain      = "CHAIN"
	typeRetriever  = "RETRIEVER"
	typeGuardrail  = "GUARDRAIL"
	typeEvaluator  = "EVALUATOR"
)

// The levels.
const (
	levelDebug   = "DEBUG"
	levelDefault = "DEFAULT"
	levelWarning = "WARNING"
	levelError   = "ERROR"
)

// convention is what one framework's spans can tell. For each column, the rules of all conventions are tried in
// order of rank, and the first answer wins. Two rules for one column never share a rank.
type convention struct {
	kind, name, level, statusMessage rules
	environment, version             rules
	user, session, tags              rules
	promptName, promptVersion        rules
	// completionStart answers in milliseconds since the epoch.
	completionStart rules
	model           rules
	// parameters and cost answer with an object.
	parameters, cost rules
	usage            []usageRule
	// usageObject answers with the usage object from which the attributes of single counts were taken.
	// It often has parts that they leave out.
	usageObject rules
	// aggregate answers for a span that repeats its children's usage. It gets no model, usage, cost or tool calls.
	aggregate rules
	// wrapper answers for a span around a model call. It keeps its model, and gets no usage or cost.
	wrapper rules
	io      []ioRule
	// input and output apply where the ioRules leave the input or the output blank.
	input, output rules
	// reply answers with a model's messages, for a generation whose output shows no tool call.
	reply rules

	// consumed are the attributes that stay out of the metadata, whether or not their rule won.
	consumed []string
	// consumedTrees are consumed too, each with every key that continues it after a dot.
	consumedTrees []string
	// spared are the exceptions to consumed and consumedTrees.
	spared []exception
}

// rule reads one column's value from a span. It returns Absent to let the next rule try.
type rule struct {
	rank int
	read func(*span) jsonv.Value
}

type rules []rule

// ioRule is a rule that reads a span's input and output together. It returns false to let the next ioRule try.
type ioRule struct {
	rank int
	read func(*span) (sides, bool)
}

// exception keeps a consumed attribute, and the keys under it, in the metadata of each span for which holds is true.
type exception struct {
	key   string
	holds func(*span) bool
}

func (r rules) first(s *span) jsonv.Value {
	for i := range r {
		if v := r[i].read(s); v.Present() {
			return v
		}
	}
	return jsonv.Value{}
}

func (c *convention) columns() []*rules {
	return []*rules{
		&c.kind, &c.name, &c.level, &c.statusMessage, &c.environment, &c.version, &c.user, &c.session, &c.tags,
		&c.promptName, &c.promptVersion, &c.completionStart, &c.model, &c.parameters, &c.cost,
		&c.usageObject, &c.aggregate, &c.wrapper,
		&c.input, &c.output, &c.reply,
	}
}

// combine returns one convention with the rules of all, in order of rank.
func combine(conventions ...convention) *convention {
	var all convention
	columns := all.columns()
	for _, c := range conventions {
		for i, column := range c.columns() {
			*columns[i] = append(*columns[i], *column...)
		}
		all.usage = append(all.usage, c.usage...)
		all.io = append(all.io, c.io...)
		all.consumed = append(all.consumed, c.consumed...)
		all.consumedTrees = append(all.consumedTrees, c.consumedTrees...)
		all.spared = append(all.spared, c.spared...)
	}
	for _, column := range columns {
		slices.SortFunc(*column, func(a, b rule) int { return cmp.Compare(a.rank, b.rank) })
	}
	slices.SortFunc(all.usage, func(a, b usageRule) int { return cmp.Compare(a.rank, b.rank) })
	slices.SortFunc(all.io, func(a, b ioRule) int { return cmp.Compare(a.rank, b.rank) })
	slices.Sort(all.consumed)
	return &all
}

// consumes reports whether an attribute of s stays out of its metadata.
func (c *convention) consumes(s *span, key string) bool {
	for _, e := range c.spared {
		if inTree(key, e.key) && e.holds(s) {
			return false
		}
	}
	if inAnyTree(key, s.taken) {
		return true
	}
	_, listed := slices.BinarySearch(c.consumed, key)
	return listed || inAnyTree(key, c.consumedTrees)
}

// inTree reports whether key is root, or continues it after a dot.
func inTree(key, root string) bool {
	return strings.HasPrefix(key, root) && (len(key) == len(root) || key[len(root)] == '.')
}

func inAnyTree(key string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return inTree(key, root) })
}

// truthy reads the first of some span attributes that is set and is not "", 0 or false.
func truthy(keys ...string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value { return s.first(jsonv.Value.Truthy, keys...) }
}

// sessionNames are the names that LangChain's users give a conversation's id in a run's metadata.
var sessionNames = []string{"session_id", "thread_id", "conversation_id"}

// truthyUnder is truthy for names that follow one prefix.
func truthyUnder(prefix string, names ...string) func(*span) jsonv.Value {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = prefix + name
	}
	return truthy(keys...)
}

// set reads the first of some span attributes that is not null.
func set(keys ...string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value { return s.firstSet(keys...) }
}

// onResource is truthy for resource attributes.
func onResource(keys ...string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value { return s.resource.first(jsonv.Value.Truthy, keys...) }
}

// onSpanOrResource tries each key on the span and then on its resource.
func onSpanOrResource(keys ...string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value {
		for _, key := range keys {
			if v := s.get(key); v.Truthy() {
				return v
			}
			if v := s.resource.get(key); v.Truthy() {
				return v
			}
		}
		return jsonv.Value{}
	}
}

// translated reads an attribute through a vocabulary in lower case. Letter case and surrounding space do not count.
func translated(key string, vocabulary map[string]string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value {
		v := s.find(key)
		if v == nil {
			return jsonv.Value{}
		}
		return answer(vocabulary[word(*v)])
	}
}

// ifFilled answers result if one of some span attributes is filled.
func ifFilled(result string, keys ...string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value { return answerIf(s.anyFilled(keys...), result) }
}

// answer returns a string, or Absent for "".
func answer(result string) jsonv.Value { return answerIf(result != "", result) }

func answerIf(condition bool, result string) jsonv.Value {
	if !condition {
		return jsonv.Value{}
	}
	return jsonv.NewString(result)
}

package spanmap

// promptTemplateKey names a prompt template in the GenAI conventions. It is no part of Traceloop's gen_ai.prompt.
const promptTemplateKey = "gen_ai.prompt.name"

// traceloop is Traceloop's OpenLLMetry, whose message keys OpenLIT and others share.
var traceloop = convention{
	io: []family{
		{130, pair("traceloop.entity.input", "traceloop.entity.output")},
		{180, indexed("gen_ai.prompt", "gen_ai.completion", promptTemplateKey)},
	},
	consumed:      []string{"traceloop.entity.input", "traceloop.entity.output"},
	consumedTrees: []string{"gen_ai.prompt", "gen_ai.completion"},
	spared:        []exception{{promptTemplateKey, func(*span) bool { return true }}},
}

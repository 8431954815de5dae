package spanmap

// plain is the unprefixed attributes that hand-written instrumentation uses.
// It also gives a type to any span that names a model.
var plain = convention{
	kind: rules{{100, ifFilled(typeGeneration,
		langfuseModelKey, requestModelKey, responseModelKey, "llm.model_name", "model")}},
	model:    rules{{60, truthy("model")}},
	io:       []ioRule{{150, pair("input", "output")}},
	consumed: []string{"input", "output"},
}

package spanmap

// plain is the unprefixed attributes that hand-written instrumentation uses, and the type of any span that names a model.
var plain = convention{
	kind: rules{{100, ifFilled(typeGeneration,
		langfuseModelKey, requestModelKey, responseModelKey, "llm.model_name", "model")}},
	model:    rules{{60, truthy("model")}},
	io:       []family{{150, pair("input", "output")}},
	consumed: []string{"input", "output"},
}

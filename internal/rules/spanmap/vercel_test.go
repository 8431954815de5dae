package spanmap

import "testing"

func TestVercel(t *testing.T) {
	check(t,
		sample{
			scope: "ai", attributes: `{"ai.operationId":"ai.streamText.doStream","ai.telemetry.functionId":"chat",
				"ai.model.id":"m","ai.model.provider":"p",
				"ai.response.msToFirstChunk":40.1,"ai.settings.maxRetries":2,"gen_ai.response.finish_reasons":["stop",
				"length"],"gen_ai.request.service_tier":"auto",
				"ai.response.providerMetadata":"{\"openai\":{\"serviceTier\":\"flex\"}}",
				"langfuse.observation.model.parameters":"{\"mode\":true}",
				"ai.telemetry.metadata.langfusePrompt":"{\"name\":\"greet\",\"version\":4}",
				"ai.telemetry.metadata.plan":"pro",
				"ai.response.text":"","ai.response.toolCalls":"[]"}`,
			want: columns{
				"type": "GENERATION", "name": "chat:ai.streamText.doStream",
				"completion_start_time": "2026-02-03T04:05:06.041Z", "unpriced": "false",
				"prompt_name": "greet", "prompt_version": "4", "metadata plan": "pro",
				"provided_usage_details": "input=0 output=0",
				"output":                 `{"role":"assistant","content":"","tool_calls":"[]"}`,
				"model_parameters": `{"maxSteps":null,"toolChoice":null,"maxTokens":null,` +
					`"finishReason":"stop,length","system":"p","maxRetries":"2","mode":"true","temperature":null,` +
					`"service_tier":"flex"}`,
			},
		},
		sample{
			scope:      "ai",
			attributes: `{"ai.operationId":"ai.embedMany","ai.model.id":"m","ai.usage.tokens":5,"gen_ai.usage.cost":1}`,
			want: columns{
				"unpriced": "true", "provided_model_name": "m", "provided_usage_details": "",
				"provided_cost_details": "",
			},
		},
		sample{
			scope:      "ai",
			attributes: `{"operation.name":"ai.embedMany","ai.usage.tokens":5}`,
			want:       columns{"unpriced": "false", "provided_usage_details": "input=0 output=0 total=5"},
		},
		sample{attributes: `{"operation.name":"ai.toolCall weather"}`, want: columns{"type": "TOOL"}},
		sample{
			attributes: `{"operation.name":"ai.generateText.doGenerate","ai.operationId":"ai.toolCall"}`,
			want:       columns{"type": "SPAN"},
		},
	)
	precedence(t, "input", sample{scope: "ai"}, "ai.prompt.messages", "ai.prompt", "ai.toolCall.args",
		"gen_ai.input.messages", "input")
	precedence(t, "output", sample{scope: "ai"}, "ai.result.text", "ai.toolCall.result", "ai.response.object",
		"ai.result.object",
		"ai.response.toolCalls", "ai.result.toolCalls", "gen_ai.output.messages", "output")
}

func TestVercelUsage(t *testing.T) {
	const key = `"ai.response.providerMetadata":`
	for _, c := range []struct{ attributes, want string }{
		{
			`"ai.usage.cachedInputTokens":"{\"intValue\":30}","ai.usage.reasoningTokens":5,` +
				key + `{"openai":{"cachedPromptTokens":1}}`,
			"input=70 input_cached_tokens=30 output=15 output_reasoning_tokens=5",
		},
		{
			key + `{"openai":{"reasoningTokens":2,"acceptedPredictionTokens":3,"rejectedPredictionTokens":4}}`,
			"input=100 output=18 output_reasoning_tokens=2",
		},
		{
			key + `{"anthropic":{"usage":{"cache_creation_input_tokens":25,
				"cache_creation":{"ephemeral_1h_input_tokens":20}}}}`,
			"input=75 input_cache_creation=5 input_cache_creation_1h=20 output=20",
		},
		{
			key + `{"bedrock":{"usage":{"cacheReadInputTokens":10,"cacheWriteInputTokens":7}}}`,
			"input=83 input_cache_read=10 input_cache_write=7 output=20",
		},
		{key + `"{broken","gen_ai.usage.extra":1`, "extra=1 input=100 output=20"},
	} {
		check(t, sample{
			scope:      "ai",
			attributes: `{"gen_ai.usage.input_tokens":100,"gen_ai.usage.output_tokens":"20",` + c.attributes + `}`,
			want:       columns{"provided_usage_details": c.want},
		})
	}
}

package spanmap

import (
	"testing"

	"github.com/tracefold/tracefold/internal/rules/otlp"
)

func TestSpringAI(t *testing.T) {
	check(t,
		sample{
			attributes: `{"spring.ai.kind":"tool_call","spring.ai.tool.definition.name":"tide",
				"spring.ai.tool.call.arguments":"{\"port\":1}","spring.ai.tool.call.result":"high"}`,
			want: columns{"type": "TOOL", "name": "tide", "input": `{"port":1}`, "output": "high"},
		},
		sample{attributes: `{"spring.ai.kind":"chat_client"}`, want: columns{"type": "CHAIN"}},
		sample{
			attributes: `{"spring.ai.kind":"vector_store","db.operation.name":"add"}`,
			want:       columns{"type": "SPAN"},
		},
		sample{
			attributes: `{"gen_ai.operation.name":"embedding","gen_ai.request.model":"e",
				"gen_ai.response.model":"none"}`,
			want: columns{"type": "EMBEDDING", "provided_model_name": "e"},
		},
		sample{
			attributes: `{"gen_ai.request.model":"none","gen_ai.response.model":"none"}`,
			want:       columns{"provided_model_name": ""},
		},
	)
}

func TestLangSmith(t *testing.T) {
	check(t,
		sample{
			attributes: `{"langsmith.span.kind":"llm","gen_ai.prompt":"q",
				"gen_ai.completion":{"generations":[[{"message":
				{"type":"constructor","kwargs":{"tool_calls":[{"id":"1","name":"tide"}]}}}]]}}`,
			want: columns{"type": "GENERATION", "input": "q", "tool_call_names": "tide"},
		},
		sample{
			attributes: `{"langsmith.span.kind":"prompt","gen_ai.operation.name":"chat",
				"langsmith.trace.session_id":"p"}`,
			want: columns{"type": "CHAIN", "session_id": ""},
		},
	)
}

func TestEnvoy(t *testing.T) {
	check(t,
		sample{
			name: "CallTool", attributes: `{"mcp.method.name":"tools/call","mcp.tool.name":"tide"}`,
			want: columns{"type": "TOOL", "name": "tide"},
		},
		sample{
			attributes: `{"openinference.span.kind":"TOKEN_COUNTER","llm.model_name":"m"}`,
			want:       columns{"type": "SPAN"},
		},
		sample{
			attributes: `{"llm.prompts.0.prompt.text":"q","llm.choices.0.completion.text":"a"}`,
			want:       columns{"input": `[{"prompt":{"text":"q"}}]`, "output": `[{"completion":{"text":"a"}}]`},
		},
	)
}

func TestMLflow(t *testing.T) {
	check(t,
		sample{
			attributes: `{"mlflow.spanType":"\"TOOL\"","user.id":"\"u\"","session.id":"\"s\""}`,
			want:       columns{"type": "TOOL", "user_id": "u", "session_id": "s"},
		},
		sample{
			attributes: `{"mlflow.spanType":"\"CHAT_MODEL\"","mlflow.llm.model":"\"m\"","user.id":"12"}`,
			want:       columns{"type": "GENERATION", "provided_model_name": "m", "user_id": "12"},
		},
	)
}

func TestStrandsSpreadsACallOverEvents(t *testing.T) {
	const details = "gen_ai.client.inference.operation.details"
	check(t, sample{
		events: []otlp.Event{
			event(details, `{"gen_ai.system_instructions":"Be kind."}`),
			event(details, `{"gen_ai.input.messages":"[1]","gen_ai.output.messages":""}`),
			event(details, `{"gen_ai.input.messages":"[2]"}`),
			event(details, `{"gen_ai.output.messages":"[3]"}`),
		},
		want: columns{"input": `[{"role":"system","content":"Be kind."},1]`, "output": "[3]"},
	})
}

func TestEmbeddings(t *testing.T) {
	check(t,
		sample{
			attributes: `{"embedding.model_name":"e","embedding.invocation_parameters":"{\"dimensions\":2}",
				"embedding.embeddings.0.embedding.text":"a","embedding.embeddings.0.embedding.vector":[0.5,1],
				"embedding.embeddings.1.embedding.text":"b"}`,
			want: columns{
				"type": "EMBEDDING", "provided_model_name": "e", "model_parameters": `{"dimensions":2}`,
				"input": `["a","b"]`, "output": "",
			},
		},
		sample{
			attributes: `{"llm.request.type":"embedding","gen_ai.request.model":"e"}`,
			want:       columns{"type": "EMBEDDING"},
		},
		sample{attributes: `{"gen_ai.operation.name":"aembedding","model":"e"}`, want: columns{"type": "EMBEDDING"}},
		sample{scope: "pydantic-ai", attributes: `{"inputs":"[\"a\"]"}`, want: columns{"input": `["a"]`}},
	)
}

func TestRetrieval(t *testing.T) {
	const documents = `[{"document":{"id":"d"}}]`
	for _, attributes := range []string{
		`{"gen_ai.operation.name":"retrieval","gen_ai.retrieval.query.text":"q",
			"gen_ai.retrieval.documents":` + documents + `}`,
		`{"gen_ai.operation.name":"search_memory","gen_ai.memory.query.text":"q",
			"gen_ai.memory.records":` + documents + `}`,
		`{"openinference.span.kind":"RETRIEVER","input.value":"q","retrieval.documents.0.document.id":"d"}`,
		`{"openinference.span.kind":"RERANKER","reranker.query":"q","reranker.output_documents.0.document.id":"d"}`,
		`{"spring.ai.kind":"vector_store","db.vector.query.content":"q",
			"db.vector.query.response.documents":` + documents + `}`,
		`{"langsmith.span.kind":"retriever","gen_ai.operation.name":"embeddings","gen_ai.prompt":"q",
			"gen_ai.completion":` + documents + `}`,
		`{"gen_ai.operation.name":"vector_db_retrieve","traceloop.span.kind":"task","traceloop.entity.input":"q",
			"traceloop.entity.output":` + documents + `}`,
	} {
		check(t, sample{attributes: attributes, want: columns{"type": "RETRIEVER", "input": "q", "output": documents}})
	}
	check(t, sample{
		events: []otlp.Event{event("db.query.result", `{"db.query.result.id":"d","db.query.result.vector":[1]}`)},
		want:   columns{"type": "RETRIEVER", "output": `[{"id":"d"}]`},
	})
}

func TestContentIsEitherASideOrMetadata(t *testing.T) {
	check(t,
		sample{attributes: `{"retrieval.documents.0.document.id":"d"}`, want: columns{"metadata": ""}},
		sample{
			attributes: `{"output.value":"a","retrieval.documents.0.document.id":"d"}`,
			want:       columns{"output": "a", "metadata": "attributes.retrieval.documents.0.document.id=d"},
		},
		sample{
			attributes: `{"gen_ai.operation.name":"create_memory","gen_ai.memory.records":"r"}`,
			want:       columns{"input": "r", "output": ""},
		},
		sample{
			attributes: `{"gen_ai.prompt.version":"2","gen_ai.prompt.variable.city":"Oslo",
				"gen_ai.input.messages":"q"}`,
			want: columns{"input": "q", "metadata attributes.gen_ai.prompt.variable.city": "Oslo"},
		},
	)
}

func TestUsersAndSessionsOfFrameworks(t *testing.T) {
	precedence(t, "user_id", sample{}, "user.id", "ai.settings.context.userId",
		"traceloop.association.properties.user_id",
		"langsmith.metadata.user_id", "litellm.end_user.id", "metadata.user_api_key_end_user_id", "gen_ai.user.id",
		"enduser.id", "enduser.pseudo.id", "R:user.id", "user.name", "llm.user", "gen_ai.request.user")
	precedence(t, "session_id", sample{}, "session.id", "ai.settings.context.sessionId",
		"traceloop.association.properties.session_id", "traceloop.association.properties.thread_id",
		"langsmith.metadata.session_id", "langsmith.metadata.thread_id", "langsmith.metadata.conversation_id",
		"gcp.vertex.agent.session_id", "spring.ai.chat.client.conversation.id", "gen_ai.session.id", "R:session.id")
	check(t, sample{
		attributes: `{"openinference.span.kind":"CHAIN","metadata":"{\"user_id\":7,\"thread_id\":\"s\"}"}`,
		want:       columns{"user_id": "7", "session_id": "s"},
	})
}

func TestARootOfAnyKindTakesTheTracesInput(t *testing.T) {
	for mark, want := range map[string]string{
		`"langfuse.internal.is_app_root":true`:  "q",
		`"langfuse.internal.as_root":"true"`:    "q",
		`"langfuse.internal.is_app_root":false`: "",
	} {
		check(t, sample{attributes: `{"langfuse.trace.input":"q",` + mark + `}`, want: columns{"input": want}})
	}
}

package spanmap

// known holds the rules of every convention. The ranks of the rules give their precedence; this order does not.
var known = combine(
	adk,
	claudeCode,
	envoy,
	flue,
	genAI,
	genkit,
	langfuse,
	langSmith,
	liteLLM,
	liveKit,
	logfire,
	mlflow,
	openInference,
	openLIT,
	openRouter,
	openTelemetry,
	plain,
	pydantic,
	springAI,
	strands,
	traceloop,
	vercel,
)

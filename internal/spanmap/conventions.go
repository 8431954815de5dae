package spanmap

// known holds the rules of every convention. The ranks of the rules give their precedence; this order does not.
var known = combine(
	adk,
	flue,
	genAI,
	genkit,
	langfuse,
	liveKit,
	logfire,
	mlflow,
	openInference,
	openRouter,
	openTelemetry,
	plain,
	pydantic,
	traceloop,
	vercel,
)

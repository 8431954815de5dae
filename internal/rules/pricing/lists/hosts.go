package lists

import (
	"regexp"
	"strings"
)

const googleNames = `^(gemini-|text-embedding-0|text-multilingual-embedding|deep-research-pro)`

// ownNames matches, for each host, the names that mean a call to it even when they come without its prefix.
// Those are the names of its own API for the models that it makes, and ids of a form that only it uses.
var ownNames = map[string]*regexp.Regexp{
	"openai":       regexp.MustCompile(`^(ft:|gpt-|chatgpt-|o\d|codex-|computer-use|text-embedding-(3|ada))`),
	"anthropic":    regexp.MustCompile(`^claude-`),
	"gemini":       regexp.MustCompile(googleNames),
	"vertex_ai":    regexp.MustCompile(googleNames),
	"bedrock":      regexp.MustCompile(`^[a-z][a-z0-9-]*\.[a-z][^/]*$`),
	"xai":          regexp.MustCompile(`^grok-`),
	"mistral":      regexp.MustCompile(`^(open-|labs-)?[a-z]+tral-`),
	"deepseek":     regexp.MustCompile(`^deepseek-`),
	"cohere":       regexp.MustCompile(`^(command-|embed-|rerank-|c4ai-)`),
	"moonshot":     regexp.MustCompile(`^(kimi|moonshot)-`),
	"zai":          regexp.MustCompile(`^glm-`),
	"minimax":      regexp.MustCompile(`^minimax-`),
	"dashscope":    regexp.MustCompile(`^qw(en|q)[\d.]*-(coder-|vl-)?(max|plus|turbo|flash)`),
	"perplexity":   regexp.MustCompile(`^(sonar|pplx-)`),
	"meta":         regexp.MustCompile(`^muse-`),
	"voyage":       regexp.MustCompile(`^voyage-`),
	"jina_ai":      regexp.MustCompile(`^jina-`),
	"ai21":         regexp.MustCompile(`^jamba-`),
	"groq":         regexp.MustCompile(`^llama-[^/]*-(versatile|instant|specdec)$`),
	"fireworks_ai": regexp.MustCompile(`^accounts/fireworks/`),
	"cloudflare":   regexp.MustCompile(`^@cf/`),
	"databricks":   regexp.MustCompile(`^databricks-`),
}

// weightsName matches the names that a model's published weights go by. They say nothing of who ran the call.
var weightsName = regexp.MustCompile(`^(gpt-oss|deepseek-(r1|v3|coder)|` +
	`mi[sx]tral-(\d+b|\d+x\d+b|nemo$|.*\db-instruct))`)

// weightsRepository matches prefixed names that are also those of published weights, by which any host calls them.
var weightsRepository = regexp.MustCompile(`^(openai/gpt-oss|gemini/gemma-.*-it$)`)

// isOwnName reports whether a name without a prefix has this host's price.
func isOwnName(host, name string) bool {
	own := ownNames[host]
	return own != nil && own.MatchString(name) && !weightsName.MatchString(name)
}

// otherShippedHosts are the hosts whose prices are shipped beside those in ownNames. The rest can be imported.
var otherShippedHosts = strings.Fields(`azure azure_ai bedrock_mantle openrouter together_ai cerebras deepinfra
	sambanova nebius baseten novita ovhcloud watsonx oci snowflake`)

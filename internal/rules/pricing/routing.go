package pricing

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// nameForm is one spelling of a model name to look for among the models.
type nameForm struct {
	name string
	// ownPricesOnly says that public price lists do not hold for this form, since it has lost the name of a host that
	// sets its own price.
	ownPricesOnly bool
}

// maxPrefixes bounds the work for one name.
const maxPrefixes = 8

// hostSpellings gives the other spellings of each host. The keys are how the shipped prices spell it.
var hostSpellings = map[string][]string{
	"openai":            {"openai-chat", "openai-responses", "openai.chat", "text-completion-openai"},
	"anthropic":         {"anthropic.messages"},
	"azure":             {"azure_openai", "azure-openai", "azure_text", "azure-responses"},
	"azure_ai":          {"azure-ai", "azure-foundry"},
	"bedrock":           {"bedrock_converse", "amazon-bedrock", "aws-bedrock", "anthropic_bedrock", "aws"},
	"gemini":            {"google", "googleai", "google-ai", "google-gla", "google_genai", "google-ai-studio"},
	"vertex_ai":         {"vertex", "vertexai", "vertex-ai", "vertex_ai_beta", "google-vertex", "google_vertexai"},
	"xai":               {"x-ai", "grok"},
	"mistral":           {"codestral", "text-completion-codestral"},
	"cohere":            {"cohere_chat"},
	"zai":               {"z-ai"},
	"dashscope":         {"alibaba", "qwencloud"},
	"together_ai":       {"together", "togetherai", "together-ai"},
	"fireworks_ai":      {"fireworks", "fireworks-ai"},
	"vercel_ai_gateway": {"vercel"},
	"voyage":            {"voyageai"},
	"cerebras":          nil,
	"databricks":        nil,
	"deepinfra":         nil,
	"deepseek":          nil,
	"groq":              nil,
	"minimax":           nil,
	"moonshot":          nil,
	"nebius":            nil,
	"openrouter":        nil,
	"ovhcloud":          nil,
	"perplexity":        nil,
	"sambanova":         nil,
}

// hosts maps every spelling of a host to the usual one.
var hosts = func() map[string]string {
	usual := map[string]string{}
	for host, spellings := range hostSpellings {
		usual[host] = host
		for _, spelling := range spellings {
			usual[spelling] = host
		}
	}
	return usual
}()

// gateways pass a call on to the host that the rest of the name gives, and leave its price as it is.
var gateways = []string{"litellm", "litellm_proxy", "gateway", "portkey", "helicone", "models", "responses", "chat"}

var (
	// unlistedPrefix matches the prefixes that put a call outside the list price of the model that follows.
	unlistedPrefix = regexp.MustCompile(`^(` +
		// The user's own machines.
		`ollama.*|(hosted_)?vllm|lm[-_]?studio|llama[-_.]?cpp|llamafile|local.*|self[-_]?hosted|sagemaker.*|triton|` +
		`docker_model_runner|lemonade|oobabooga|xinference|mlx.*|hf\.co|` +
		// Subscriptions and free plans.
		`github.*|copilot|chatgpt|openai-codex|cursor|free|` +
		// Fine-tunes and rented capacity.
		`ft|tunedmodels|endpoints|.*:(custom-model.*|imported-model|provisioned-model|application-inference-profile)|` +
		// Regions with a surcharge.
		`us|eu|apac|us-gov.*|arn:aws-us-gov:.*|.*-commitment` +
		`)$`)

	// vertexLocation matches the start of a resource name of Vertex AI.
	vertexLocation = regexp.MustCompile(`^(projects/[^/]+/locations/[^/]+/)?(publishers/[^/]+/models/)?`)

	// bedrockProfile matches the area that starts the id of one of Bedrock's inference profiles.
	bedrockProfile = regexp.MustCompile(`(?i)^(us|eu|apac|au|jp|ca|in|global)\.([a-z0-9-]+\..+)$`)

	// openWeights matches the families of models that anyone may host, each at a price of its own. A group's name is
	// the family's maker.
	openWeights = regexp.MustCompile(`(?i)^(?:` +
		`(?P<deepseek>deepseek-)|(?P<moonshot>kimi-)|(?P<zai>glm-)|(?P<minimax>minimax-)|` +
		`(?P<dashscope>qw(?:en|q)[-\d])|` +
		`(?P<mistral>(?:open-)?(?:mis|mix|minis|codes|devs|magis|pix|vox)tral-)|(?P<cohere>command|c4ai-))`)
)

// nameForms returns a name as it was sent, and then with one routing prefix after another taken off.
func nameForms(name string) []nameForm {
	forms := []nameForm{{name: name}}
	maker := openWeightsMaker(name)
	ownPricesOnly := false
	for range maxPrefixes {
		prefix, rest := cutPrefix(name)
		if rest == "" || unlistedPrefix.MatchString(prefix) {
			break
		}
		host := hosts[prefix]
		respelled := host + "/" + rest
		if host != "" && !strings.EqualFold(respelled, name) {
			forms = append(forms, nameForm{respelled, ownPricesOnly})
		}
		if maker != "" && host != maker && !slices.Contains(gateways, prefix) {
			ownPricesOnly = true
		}
		name = rest
		forms = append(forms, nameForm{name, ownPricesOnly})
	}
	// Claude Code marks a call that may use the long context window.
	if plain, marked := strings.CutSuffix(name, "[1m]"); marked {
		name = plain
		forms = append(forms, nameForm{name, ownPricesOnly})
	}
	if parts := bedrockProfile.FindStringSubmatch(name); parts != nil {
		forms = append(forms, nameForm{parts[2], ownPricesOnly})
	}
	return forms
}

// cutPrefix splits a name after its first routing prefix, which it returns in lower case. The rest is empty if there
// is none. A colon ends a prefix only after a known host, since it also starts a tag, as in llama3:8b.
func cutPrefix(name string) (prefix, rest string) {
	if location := vertexLocation.FindString(name); location != "" {
		return "vertex_ai", name[len(location):]
	}
	prefix, rest, _ = strings.Cut(name, ":")
	prefix = strings.ToLower(prefix)
	if hosts[prefix] != "" || slices.Contains(gateways, prefix) || unlistedPrefix.MatchString(prefix) {
		return prefix, rest
	}
	prefix, rest, _ = strings.Cut(name, "/")
	return strings.ToLower(prefix), rest
}

// openWeightsMaker returns the host that made the model at the end of a name, if others may host it too.
func openWeightsMaker(name string) string {
	model := name[strings.LastIndex(name, "/")+1:]
	if prefix, rest := cutPrefix(model); prefix != "" && rest != "" {
		model = rest
	}
	for i, group := range openWeights.FindStringSubmatch(model) {
		if i > 0 && group != "" {
			return openWeights.SubexpNames()[i]
		}
	}
	return ""
}

// Host returns the spelling of a host's routing prefix that the shipped prices use.
func Host(prefix string) string {
	prefix = strings.ToLower(strings.TrimSpace(prefix))
	return cmp.Or(hosts[prefix], prefix)
}

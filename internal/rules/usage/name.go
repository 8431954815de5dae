package usage

// words is the set of meanings that the words of a count's name have.
//
// Frameworks agree on the words and on little else: cache_read.input_tokens, cacheReadInputTokens and
// prompt_details.cache_read are one quantity. So a name is known by its words, in any order and letter case.
type words uint32

const (
	saysInput words = 1 << iota
	saysOutput
	saysTotal
	saysTokens
	saysDetails
	saysCache
	saysWrite
	saysMiss
	says5m
	says1h
	saysReasoning
	saysAudio
	saysImage
	saysVideo
	saysText
	saysTool
	saysOtherUnit
	saysUnknown
	// saysPrompt, saysCompletion and saysCandidates tell whose name for a side it is.
	saysPrompt
	saysCompletion
	saysCandidates
	// saysRequest and saysResponse name a side only in a count of tokens.
	saysRequest
	saysResponse
	// startsWithSide is how Langfuse's keys say that they belong to a side, as input_audio does.
	startsWithSide
)

// longestWord is the length above which a word cannot be a known one.
const longestWord = 16

func meaningOf(word []byte) words {
	switch string(word) {
	case "input":
		return saysInput
	case "prompt":
		return saysInput | saysPrompt
	case "output":
		return saysOutput
	case "completion":
		return saysOutput | saysCompletion
	case "candidates", "candidate":
		return saysOutput | saysCandidates
	case "request":
		return saysRequest
	case "response":
		return saysResponse
	case "total":
		return saysTotal
	case "token", "tokens":
		return saysTokens
	case "details", "detail":
		return saysDetails
	case "cache", "cached", "ephemeral":
		return saysCache
	case "write", "writes", "written", "creation", "create", "created":
		return saysWrite
	case "miss", "no", "non", "uncached":
		return saysMiss
	case "5m":
		return says5m
	case "1h":
		return says1h
	case "reasoning", "thinking", "thought", "thoughts":
		return saysReasoning
	case "audio":
		return saysAudio
	case "image":
		return saysImage
	case "video":
		return saysVideo
	case "text":
		return saysText
	case "tool":
		return saysTool
	case "requests", "queries", "calls", "units", "images", "videos", "pages", "characters", "chars", "bytes",
		"seconds", "minutes", "ms", "time", "duration", "cost", "price", "usd", "budget", "limit", "max", "rate":
		return saysOtherUnit
	case "count", "num", "usage", "":
		return 0
	default:
		return saysUnknown
	}
}

// wordsOf splits a name at punctuation and where camel case begins a word.
func wordsOf(name string) words {
	var all words
	var buffer [longestWord + 1]byte
	word := buffer[:0]
	first := true
	endWord := func() {
		meaning := meaningOf(word)
		if first && meaning&(saysInput|saysOutput) != 0 {
			meaning |= startsWithSide
		}
		all |= meaning
		word = word[:0]
		first = false
	}
	afterLower := false
	for i := range len(name) {
		c := name[i]
		isUpper := 'A' <= c && c <= 'Z'
		isDigit := '0' <= c && c <= '9'
		isLower := ('a' <= c && c <= 'z') || c >= 0x80
		if !isUpper && !isDigit && !isLower {
			endWord()
			afterLower = false
			continue
		}
		if afterLower && !isLower {
			endWord()
		}
		if isUpper {
			c += 'a' - 'A'
		}
		if len(word) < len(buffer) {
			word = append(word, c)
		}
		afterLower = isLower
	}
	endWord()
	switch {
	case !all.has(saysTokens) || all.has(saysInput|saysOutput):
	case all.has(saysRequest):
		all |= saysInput | saysPrompt
	case all.has(saysResponse):
		all |= saysOutput | saysCandidates
	}
	return all
}

func (w words) has(meanings words) bool { return w&meanings != 0 }

func (w words) quantity() Quantity {
	switch {
	case w.has(saysOtherUnit):
		return NotTokens
	case w.has(saysMiss):
		return w.bySide(InputPart, Custom, InputPart)
	case w.has(saysCache):
		return w.cacheQuantity()
	case w.has(saysReasoning):
		return w.bySide(InputPart, Reasoning, Reasoning)
	case w.has(saysTool) && w.has(saysAudio|saysImage|saysVideo|saysText|saysDetails):
		return w.bySide(InputPart, OutputPart, Custom)
	case w.has(saysTool):
		return w.bySide(ToolPrompt, OutputPart, Custom)
	case w.has(saysAudio):
		return w.bySide(InputAudio, OutputAudio, Custom)
	case w.has(saysImage):
		return w.bySide(InputImage, OutputImage, Custom)
	case w.has(saysVideo):
		return w.bySide(InputVideo, OutputPart, Custom)
	case w.has(saysText):
		return w.bySide(InputText, OutputText, Custom)
	case w.has(saysUnknown | saysDetails | saysWrite | says5m | says1h):
		return w.bySide(InputPart, OutputPart, Custom)
	case w.has(saysTotal):
		return w.bySide(Input, Output, Total)
	default:
		return w.bySide(Input, Output, Custom)
	}
}

func (w words) cacheQuantity() Quantity {
	switch {
	case w.has(says1h):
		return CacheWrite1h
	case w.has(says5m):
		return CacheWrite5m
	case w.has(saysWrite):
		return CacheWrite
	case w.has(saysAudio):
		return CachedAudio
	case w.has(saysImage | saysVideo | saysText):
		return CachedPart
	default:
		return CacheRead
	}
}

// bySide chooses a quantity by the side that the name mentions.
func (w words) bySide(input, output, neither Quantity) Quantity {
	switch {
	case w.has(saysInput):
		return input
	case w.has(saysOutput):
		return output
	default:
		return neither
	}
}

// QuantityOfName returns what a framework counts under a name.
func QuantityOfName(name string) Quantity { return wordsOf(name).quantity() }

// QuantityOf returns what a usage key counts. Users choose keys freely, so a key belongs to a side only if it
// starts with that side or says that it counts tokens. Others, such as "cached", are the user's own.
func QuantityOf(key string) Quantity {
	switch key {
	case InputKey:
		return Input
	case OutputKey:
		return Output
	case TotalKey:
		return Total
	default:
		return wordsOf(key).quantityOfKey()
	}
}

func (w words) quantityOfKey() Quantity {
	q := w.quantity()
	if q.Side() == Custom || w.has(saysTokens|saysDetails) {
		return q
	}
	// A key such as prompt_version starts with a provider's word for a side, and counts something else.
	isOtherCount := w.has(saysPrompt|saysCompletion|saysCandidates) && (q == InputPart || q == OutputPart)
	if isOtherCount || !w.has(startsWithSide) {
		return Custom
	}
	return q
}

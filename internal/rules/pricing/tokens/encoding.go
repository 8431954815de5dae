package tokens

import (
	"strings"
)

// encoding is a byte-pair encoding: text is cut into pieces, and the bytes of each piece are merged into tokens.
type encoding struct {
	vocabulary func() *vocabulary
	// split returns the length of the first piece of a text that is not empty.
	split func(text string) int
	// specials are single tokens wherever they stand. Each starts with '<'.
	specials []string
}

const (
	endOfText   = "<|endoftext|>"
	endOfPrompt = "<|endofprompt|>"
	fimPrefix   = "<|fim_prefix|>"
	fimMiddle   = "<|fim_middle|>"
	fimSuffix   = "<|fim_suffix|>"
)

var (
	o200k  = &encoding{openAIVocabulary("o200k_base"), splitO200k, []string{endOfText, endOfPrompt}}
	cl100k = &encoding{openAIVocabulary("cl100k_base"), splitCl100k, []string{
		endOfText, endOfPrompt, fimPrefix, fimMiddle, fimSuffix,
	}}
	p50k     = &encoding{openAIVocabulary("p50k_base"), splitGPT2, []string{endOfText}}
	p50kEdit = &encoding{p50k.vocabulary, splitGPT2, []string{endOfText, fimPrefix, fimMiddle, fimSuffix}}
	// r50k is also the encoding that OpenAI calls gpt2.
	r50k   = &encoding{openAIVocabulary("r50k_base"), splitGPT2, []string{endOfText}}
	claude = &encoding{claudeVocabulary, splitGPT2, []string{"<EOT>", "<META>", "<META_START>", "<META_END>", "<SOS>"}}
)

func (e *encoding) count(text string) int {
	m := merger{vocabulary: e.vocabulary()}
	total := 0
	for text != "" {
		plain, special := e.cutAtSpecial(text)
		text = text[len(plain)+len(special):]
		if special != "" {
			total++
		}
		for plain != "" {
			n := e.split(plain)
			total += m.count(plain[:n])
			plain = plain[n:]
		}
	}
	return total
}

// cutAtSpecial returns the text before the first special token, and that token if there is one.
func (e *encoding) cutAtSpecial(text string) (plain, special string) {
	for at := 0; ; at++ {
		next := strings.IndexByte(text[at:], '<')
		if next < 0 {
			return text, ""
		}
		at += next
		for _, special := range e.specials {
			if strings.HasPrefix(text[at:], special) {
				return text[:at], special
			}
		}
	}
}

package pricing

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/tracefold/tracefold/internal/rules/usage"
)

// usualKeys are the usage keys that prices are mostly for.
var usualKeys = []string{
	inputKey, outputKey, totalKey,
	"input_tokens", "output_tokens", "total_tokens", "prompt_tokens", "completion_tokens",
	"input_cached_tokens", "input_cache_read", "cache_read_input_tokens", "cache_creation_input_tokens",
	"input_cache_creation", "input_cache_creation_5m", "input_cache_creation_1h", "input_cache_write",
	"input_audio_tokens", "input_cached_audio_tokens", "input_image_tokens",
	"output_reasoning_tokens", "output_audio_tokens", "output_image_tokens", "reasoning_tokens",
}

// shorthands are words that people write for a usual key, and that no client sends.
var shorthands = map[string]string{
	"in": inputKey, "out": outputKey, "cache": "input_cached_tokens for reads, or input_cache_creation for writes",
}

// numbered matches a key that ends in a number, such as the lifetime of a cache write. Such a key differs from the
// usual ones on purpose.
var numbered = regexp.MustCompile(`\d[mhd]?$`)

// usageKey returns the usage key that someone means by a word. Clients may send any key, so it refuses only a word
// that is nearly a usual key. Such a typo would otherwise leave those tokens free of charge.
func usageKey(word string) (string, error) {
	lower := strings.ToLower(word)
	if slices.Contains(usualKeys, lower) {
		return lower, nil
	}
	if meant := shorthands[lower]; meant != "" {
		return "", fmt.Errorf("%q is no usage key; write %s", word, meant)
	}
	if usage.QuantityOf(word).IsOneThing() || numbered.MatchString(word) {
		return word, nil
	}
	if meant := nearest(lower, usualKeys); meant != "" {
		return "", fmt.Errorf("%q looks like a slip for %q", word, meant)
	}
	return word, nil
}

// nearest returns the known word from which a word differs by one character or by a swap of two, or "".
func nearest(word string, known []string) string {
	letters := func(text string) []rune { return slices.Sorted(slices.Values([]rune(text))) }
	for _, candidate := range known {
		if len(word) > len(candidate)+1 || len(word) < len(candidate)-1 {
			continue
		}
		distance := levenshtein.ComputeDistance(word, candidate)
		if distance <= 1 || (distance == 2 && slices.Equal(letters(word), letters(candidate))) {
			return candidate
		}
	}
	return ""
}

// wildcard matches a model name that ends in a star, as a shell would have it.
var wildcard = regexp.MustCompile(`^(\(\?i\))?\^?[\w./:-]*\w\*\$?$`)

// typedPattern returns the pattern that someone means, without the quotes or the spaces around it.
func typedPattern(text string) (string, error) {
	pattern, _ := unquote(strings.TrimSpace(text))
	if wildcard.MatchString(pattern) {
		return "", errors.New("is a regular expression, in which * repeats the last character; write .* for any text")
	}
	return pattern, nil
}

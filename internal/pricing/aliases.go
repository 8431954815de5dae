package pricing

import "github.com/tracefold/tracefold/internal/row"

// quantity is something counted that clients have several usage keys for.
type quantity uint8

const (
	otherQuantity quantity = iota
	inputQuantity
	outputQuantity
	totalQuantity
	cacheReadQuantity
	cacheWriteQuantity
	reasoningQuantity
	quantityCount
)

func quantityOf(key string) quantity {
	switch key {
	case inputKey, "input_tokens", "inputTokens", "prompt_tokens", "promptTokens", "prompt_token_count", "promptTokenCount":
		return inputQuantity
	case outputKey, "output_tokens", "outputTokens", "completion_tokens", "completionTokens",
		"candidates_token_count", "candidatesTokenCount":
		return outputQuantity
	case totalKey, "total_tokens", "totalTokens", "total_token_count", "totalTokenCount":
		return totalQuantity
	case "input_cached_tokens", "input_cache_read", "cache_read_input_tokens", "cached_content_token_count":
		return cacheReadQuantity
	case "input_cache_creation", "input_cache_write", "cache_creation_input_tokens", "cache_write_tokens":
		return cacheWriteQuantity
	case "output_reasoning_tokens", "output_reasoning", "reasoning_tokens", "thoughts_token_count", "thoughtsTokenCount":
		return reasoningQuantity
	default:
		return otherQuantity
	}
}

// quantities remembers the last count above zero that was seen of each quantity.
type quantities [quantityCount]uint64

// add reports whether e is news, and not the same count again under another key for its quantity.
func (seen *quantities) add(e row.Entry[uint64]) bool {
	q := quantityOf(e.Key)
	if q == otherQuantity || e.Value == 0 {
		return true
	}
	news := seen[q] != e.Value
	seen[q] = e.Value
	return news
}

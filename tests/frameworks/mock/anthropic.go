package mock

import (
	"encoding/json"
	"net/http"
)

// serveMessage answers Anthropic's Messages API. The cache is written for an hour if the request asks for that.
func serveMessage(w http.ResponseWriter, r *request) Call {
	call := r.newCall("anthropic", "msg_")
	call.Tokens.CacheRead = 2048
	if r.has("ttl", "1h") {
		call.Tokens.CacheWriteHour = 1500
	} else {
		call.Tokens.CacheWrite = 1100
	}
	var blocks []object
	if r.has("budget_tokens") {
		call.Tokens.Reasoning = 900
		blocks = append(blocks, object{"type": "thinking", "thinking": Thought, "signature": "c2ln"})
	}
	stopReason := "end_turn"
	if len(r.Tools) > 0 && !r.has("type", "tool_result") {
		call.ToolCallID = r.id("toolu_")
		stopReason = "tool_use"
		input := json.RawMessage(ToolArguments)
		blocks = append(blocks, object{"type": "tool_use", "id": call.ToolCallID, "name": Tool, "input": input})
	} else {
		blocks = append(blocks, object{"type": "text", "text": Answer})
	}

	t := call.Tokens
	counts := object{
		"input_tokens":                t.Input,
		"cache_read_input_tokens":     t.CacheRead,
		"cache_creation_input_tokens": t.CacheWrite + t.CacheWriteHour,
		"output_tokens":               t.AllOutput(),
		"output_tokens_details":       object{"thinking_tokens": t.Reasoning},
	}
	usage := with(counts, object{
		"cache_creation": object{
			"ephemeral_5m_input_tokens": t.CacheWrite,
			"ephemeral_1h_input_tokens": t.CacheWriteHour,
		},
		"service_tier": "standard",
	})
	message := object{
		"id":            call.ResponseID,
		"type":          "message",
		"role":          "assistant",
		"model":         call.Model,
		"content":       blocks,
		"stop_reason":   stopReason,
		"stop_sequence": nil,
		"usage":         usage,
	}
	if !call.Streamed {
		writeJSON(w, message)
		return call
	}

	// The first event counts one output token, and the last ones count them all.
	firstUsage := with(usage, object{"output_tokens": 1})
	delete(firstUsage, "output_tokens_details")
	begun := with(message, object{"content": []object{}, "stop_reason": nil, "usage": firstUsage})
	events := []object{{"type": "message_start", "message": begun}}
	for index, block := range blocks {
		events = append(events, blockEvents(index, block)...)
	}
	stop := object{"stop_reason": stopReason, "stop_sequence": nil}
	writeStream(w, append(events,
		object{"type": "message_delta", "delta": stop, "usage": counts},
		object{"type": "message_stop"},
	))
	return call
}

func blockEvents(index int, block object) []object {
	var empty object
	var deltas []object
	switch block["type"] {
	case "thinking":
		empty = object{"thinking": "", "signature": ""}
		deltas = []object{
			{"type": "thinking_delta", "thinking": Thought},
			{"type": "signature_delta", "signature": block["signature"]},
		}
	case "tool_use":
		empty = object{"input": object{}}
		deltas = []object{{"type": "input_json_delta", "partial_json": ToolArguments}}
	default:
		empty = object{"text": ""}
		for _, piece := range answerPieces {
			deltas = append(deltas, object{"type": "text_delta", "text": piece})
		}
	}
	events := []object{{"type": "content_block_start", "index": index, "content_block": with(block, empty)}}
	for _, delta := range deltas {
		events = append(events, object{"type": "content_block_delta", "index": index, "delta": delta})
	}
	return append(events, object{"type": "content_block_stop", "index": index})
}

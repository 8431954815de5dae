package mock

import (
	"cmp"
	"net/http"
	"time"
)

// serveResponse answers OpenAI's Responses API.
func serveResponse(w http.ResponseWriter, r *request) Call {
	call := openAICall(r, "resp_", r.has("type", "function_call_output"))
	reasoning := object{
		"id":      r.id("rs_"),
		"type":    "reasoning",
		"summary": []object{{"type": "summary_text", "text": Thought}},
	}
	item := responseItem(r, call)
	response := object{
		"id":                  call.ResponseID,
		"object":              "response",
		"created_at":          time.Now().Unix(),
		"status":              "completed",
		"model":               call.Model,
		"service_tier":        cmp.Or(call.Tier, "default"),
		"output":              []object{reasoning, item},
		"parallel_tool_calls": true,
		"tool_choice":         "auto",
		"tools":               append([]any{}, r.Tools...),
		"usage": object{
			"input_tokens":  call.Tokens.AllInput(),
			"output_tokens": call.Tokens.AllOutput(),
			"total_tokens":  call.Tokens.Total(),
			"input_tokens_details": object{
				"cached_tokens":      call.Tokens.CacheRead,
				"cache_write_tokens": call.Tokens.CacheWrite,
			},
			"output_tokens_details": object{"reasoning_tokens": call.Tokens.Reasoning},
		},
	}
	if !call.Streamed {
		writeJSON(w, response)
		return call
	}

	begun := with(response, object{"status": "in_progress", "output": []object{}, "usage": nil})
	emptyReasoning := with(reasoning, object{"summary": []object{}})
	events := []object{
		{"type": "response.created", "response": begun},
		{"type": "response.output_item.added", "output_index": 0, "item": emptyReasoning},
		{"type": "response.output_item.done", "output_index": 0, "item": reasoning},
	}
	events = append(events, responseItemEvents(item)...)
	events = append(events, object{"type": "response.completed", "response": response})
	for i, event := range events {
		event["sequence_number"] = i
	}
	writeStream(w, events)
	return call
}

func responseItem(r *request, call Call) object {
	if call.ToolCallID != "" {
		return object{
			"id":        r.id("fc_"),
			"type":      "function_call",
			"status":    "completed",
			"call_id":   call.ToolCallID,
			"name":      Tool,
			"arguments": ToolArguments,
		}
	}
	return object{
		"id":      r.id("msg_"),
		"type":    "message",
		"status":  "completed",
		"role":    "assistant",
		"content": []object{outputText(Answer)},
	}
}

func outputText(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}}
}

// responseItemEvents streams the item that follows the reasoning.
func responseItemEvents(item object) []object {
	var events []object
	add := func(name string, fields object) {
		event := object{"type": "response." + name, "output_index": 1, "item_id": item["id"]}
		events = append(events, with(event, fields))
	}
	if item["type"] == "function_call" {
		add("output_item.added", object{"item": with(item, object{"status": "in_progress", "arguments": ""})})
		add("function_call_arguments.delta", object{"delta": ToolArguments})
		add("function_call_arguments.done", object{"name": Tool, "arguments": ToolArguments})
	} else {
		add("output_item.added", object{"item": with(item, object{"status": "in_progress", "content": []object{}})})
		add("content_part.added", object{"content_index": 0, "part": outputText("")})
		for _, piece := range answerPieces {
			add("output_text.delta", object{"content_index": 0, "delta": piece, "logprobs": []object{}})
		}
		add("output_text.done", object{"content_index": 0, "text": Answer, "logprobs": []object{}})
		add("content_part.done", object{"content_index": 0, "part": outputText(Answer)})
	}
	add("output_item.done", object{"item": item})
	return events
}

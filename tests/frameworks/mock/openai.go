package mock

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"time"
)

// snapshots are the dated models that answer for an alias.
var snapshots = map[string]string{
	"gpt-5.4-mini": "gpt-5.4-mini-2026-03-17",
	"gpt-audio":    "gpt-audio-2025-08-28",
}

// servedTiers says which tier serves a request for another. "auto" stands for a project whose default is priority.
var servedTiers = map[string]string{"flex": "flex", "priority": "priority", "auto": "priority"}

// openAICall gives a call either audio, or a tier, or cached tokens, so that a wrong cost points at one cause.
func openAICall(r *request, idPrefix string, hasToolResult bool) Call {
	call := r.newCall("openai", idPrefix)
	call.Model = cmp.Or(snapshots[r.Model], r.Model)
	call.Tier = servedTiers[r.ServiceTier]
	if len(r.Tools) > 0 && !hasToolResult {
		call.ToolCallID = r.id("call_")
	}
	if r.has("input_audio") {
		call.Tokens.InputAudio = 150
		call.Tokens.OutputAudio = 90
		return call
	}
	call.Tokens.Reasoning = 320
	if call.Tier != "" {
		return call
	}
	call.Tokens.CacheRead = 1024
	// OpenAI charges for cache writes since GPT-5.6.
	if strings.HasPrefix(r.Model, "gpt-5.6") {
		call.Tokens.CacheWrite = 512
	}
	return call
}

func serveChat(w http.ResponseWriter, r *request) Call {
	call := openAICall(r, "chatcmpl-", r.has("role", "tool"))
	envelope := object{
		"id":           call.ResponseID,
		"object":       "chat.completion",
		"created":      time.Now().Unix(),
		"model":        call.Model,
		"service_tier": cmp.Or(call.Tier, "default"),
	}
	message, finishReason := chatMessage(call)
	if !call.Streamed {
		choice := object{"index": 0, "message": message, "finish_reason": finishReason}
		writeJSON(w, with(envelope, object{"choices": []object{choice}, "usage": chatUsage(call.Tokens)}))
		return call
	}

	envelope["object"] = "chat.completion.chunk"
	chunk := func(delta object, finishReason any) object {
		return with(envelope, object{"choices": []object{{"index": 0, "delta": delta, "finish_reason": finishReason}}})
	}
	chunks := []object{chunk(message, nil)}
	if call.ToolCallID == "" {
		chunks = []object{
			chunk(object{"role": "assistant", "content": answerPieces[0]}, nil),
			chunk(object{"content": answerPieces[1]}, nil),
		}
	}
	chunks = append(chunks, chunk(object{}, finishReason))
	if r.has("include_usage") {
		chunks = append(chunks, with(envelope, object{"choices": []object{}, "usage": chatUsage(call.Tokens)}))
	}
	writeStream(w, chunks)
	_, _ = io.WriteString(w, "data: [DONE]\n\n")
	return call
}

func chatMessage(call Call) (message object, finishReason string) {
	switch {
	case call.ToolCallID != "":
		toolCall := object{
			"id":       call.ToolCallID,
			"type":     "function",
			"function": object{"name": Tool, "arguments": ToolArguments},
		}
		if call.Streamed {
			toolCall["index"] = 0
		}
		return object{"role": "assistant", "content": nil, "tool_calls": []object{toolCall}}, "tool_calls"
	case call.Tokens.OutputAudio > 0:
		expiry := time.Now().Add(time.Hour).Unix()
		audio := object{"id": "audio_1", "data": "UklGRg==", "expires_at": expiry, "transcript": Answer}
		return object{"role": "assistant", "content": nil, "audio": audio}, "stop"
	default:
		return object{"role": "assistant", "content": Answer}, "stop"
	}
}

func chatUsage(t Tokens) object {
	return object{
		"prompt_tokens":     t.AllInput(),
		"completion_tokens": t.AllOutput(),
		"total_tokens":      t.Total(),
		"prompt_tokens_details": object{
			"cached_tokens":      t.CacheRead,
			"cache_write_tokens": t.CacheWrite,
			"audio_tokens":       t.InputAudio,
		},
		"completion_tokens_details": object{
			"reasoning_tokens":           t.Reasoning,
			"audio_tokens":               t.OutputAudio,
			"accepted_prediction_tokens": 0,
			"rejected_prediction_tokens": 0,
		},
	}
}

func serveEmbedding(w http.ResponseWriter, r *request) Call {
	call := r.newCall("openai", "")
	call.ResponseID = ""
	call.Embedding = true
	call.Tokens.Output = 0
	writeJSON(w, object{
		"object": "list",
		"model":  call.Model,
		"data":   []object{{"object": "embedding", "index": 0, "embedding": []float64{0.25, -0.5, 0.125, 0.75}}},
		"usage":  object{"prompt_tokens": call.Tokens.Input, "total_tokens": call.Tokens.Input},
	})
	return call
}

package mock

import (
	"encoding/json"
	"net/http"
)

// serveConverse answers Bedrock's Converse API, which counts cached tokens beside the input but within the total.
func serveConverse(w http.ResponseWriter, r *request) Call {
	r.Model = r.http.PathValue("model")
	call := r.newCall("aws", "bedrock-request-")
	call.Tokens.CacheRead = 2048
	call.Tokens.CacheWrite = 1100
	block := object{"text": Answer}
	stopReason := "end_turn"
	if r.has("toolSpec") && !r.has("toolResult") {
		call.ToolCallID = r.id("tooluse_")
		stopReason = "tool_use"
		input := json.RawMessage(ToolArguments)
		block = object{"toolUse": object{"toolUseId": call.ToolCallID, "name": Tool, "input": input}}
	}
	w.Header().Set("X-Amzn-Requestid", call.ResponseID)
	writeJSON(w, object{
		"output":     object{"message": object{"role": "assistant", "content": []object{block}}},
		"stopReason": stopReason,
		"metrics":    object{"latencyMs": Latency.Milliseconds()},
		"usage": object{
			"inputTokens":           call.Tokens.Input,
			"cacheReadInputTokens":  call.Tokens.CacheRead,
			"cacheWriteInputTokens": call.Tokens.CacheWrite,
			"outputTokens":          call.Tokens.Output,
			"totalTokens":           call.Tokens.Total(),
		},
	})
	return call
}

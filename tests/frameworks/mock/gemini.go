package mock

import (
	"encoding/json"
	"net/http"
	"strings"
)

// serveGemini answers generateContent and streamGenerateContent. A call has audio or cached tokens, but not both.
func serveGemini(w http.ResponseWriter, r *request) Call {
	model, method, _ := strings.Cut(r.http.PathValue("method"), ":")
	r.Model = model
	r.Stream = method == "streamGenerateContent"
	call := r.newCall("google", "gemini-response-")
	call.Tokens.Reasoning = 700
	if r.has("inlineData") || r.has("inline_data") {
		call.Tokens.InputAudio = 160
	} else {
		call.Tokens.CacheRead = 4096
	}
	part := object{"text": Answer}
	if len(r.Tools) > 0 && !r.has("functionResponse") && !r.has("function_response") {
		call.ToolCallID = r.id("call_")
		args := json.RawMessage(ToolArguments)
		part = object{"functionCall": object{"id": call.ToolCallID, "name": Tool, "args": args}}
	}

	chunk := func(part object) object {
		candidate := object{"index": 0, "content": object{"role": "model", "parts": []object{part}}}
		return object{"responseId": call.ResponseID, "modelVersion": call.Model, "candidates": []object{candidate}}
	}
	lastChunk := func(part object) object {
		last := with(chunk(part), object{"usageMetadata": geminiUsage(call.Tokens)})
		last["candidates"].([]object)[0]["finishReason"] = "STOP"
		return last
	}
	switch {
	case !call.Streamed:
		writeJSON(w, lastChunk(part))
	case call.ToolCallID != "":
		writeStream(w, []object{lastChunk(part)})
	default:
		first := chunk(object{"text": answerPieces[0]})
		last := lastChunk(object{"text": answerPieces[1]})
		writeStream(w, []object{first, last})
	}
	return call
}

// geminiUsage counts cached tokens within the prompt, and thoughts beside the candidates.
func geminiUsage(t Tokens) object {
	modalities := []object{{"modality": "TEXT", "tokenCount": t.Input + t.CacheRead}}
	if t.InputAudio > 0 {
		modalities = append(modalities, object{"modality": "AUDIO", "tokenCount": t.InputAudio})
	}
	usage := object{
		"promptTokenCount":     t.AllInput(),
		"promptTokensDetails":  modalities,
		"candidatesTokenCount": t.Output,
		"thoughtsTokenCount":   t.Reasoning,
		"totalTokenCount":      t.Total(),
	}
	if t.CacheRead > 0 {
		usage["cachedContentTokenCount"] = t.CacheRead
		usage["cacheTokensDetails"] = []object{{"modality": "TEXT", "tokenCount": t.CacheRead}}
	}
	return usage
}

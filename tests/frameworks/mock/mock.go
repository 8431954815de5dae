// Package mock is a model provider that speaks the APIs of OpenAI, Anthropic, Gemini and Bedrock, and remembers what
// it served.
//
// Every conversation goes the same way. If the request offers tools and holds no tool result, the model calls Tool.
// Otherwise it gives Answer.
package mock

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// What the model says.
const (
	Answer        = "It is 18 degrees and sunny in Paris."
	Thought       = "The user wants the weather."
	Tool          = "get_weather"
	ToolArguments = `{"city":"Paris"}`
)

// Latency is how long the provider waits before it answers, and again before it ends a stream.
const Latency = 40 * time.Millisecond

// Call is the truth about one request.
type Call struct {
	// Provider is "openai", "anthropic", "google" or "aws".
	Provider   string `json:"provider"`
	ResponseID string `json:"responseId"`
	// Model is the model that answered. It may be a dated version of RequestedModel.
	Model          string `json:"model"`
	RequestedModel string `json:"requestedModel"`
	// Tier is the service tier that served the call, if that was not the standard one.
	Tier      string `json:"tier,omitempty"`
	Embedding bool   `json:"embedding,omitempty"`
	Streamed  bool   `json:"streamed,omitempty"`
	// ToolCallID is set if the model called Tool.
	ToolCallID string `json:"toolCallId,omitempty"`
	Tokens     Tokens `json:"tokens"`
}

// Tokens counts a call's tokens by kind. Each token is of exactly one kind.
type Tokens struct {
	Input          int `json:"input,omitempty"`
	CacheRead      int `json:"cacheRead,omitempty"`
	CacheWrite     int `json:"cacheWrite,omitempty"`
	CacheWriteHour int `json:"cacheWriteHour,omitempty"`
	InputAudio     int `json:"inputAudio,omitempty"`
	Output         int `json:"output,omitempty"`
	Reasoning      int `json:"reasoning,omitempty"`
	OutputAudio    int `json:"outputAudio,omitempty"`
}

// AllInput is the sum of the kinds that the model read.
func (t Tokens) AllInput() int {
	return t.Input + t.CacheRead + t.CacheWrite + t.CacheWriteHour + t.InputAudio
}

// AllOutput is the sum of the kinds that the model wrote.
func (t Tokens) AllOutput() int { return t.Output + t.Reasoning + t.OutputAudio }

// Total is the sum of all kinds.
func (t Tokens) Total() int { return t.AllInput() + t.AllOutput() }

// Provider serves model calls. Its zero value is ready to use.
type Provider struct {
	mu     sync.Mutex
	served int
	calls  []Call
}

// Register adds the providers' routes to mux, under /openai, /anthropic, /gemini and /bedrock.
func (p *Provider) Register(mux *http.ServeMux) {
	mux.Handle("POST /openai/v1/chat/completions", p.handler(serveChat))
	mux.Handle("POST /openai/v1/responses", p.handler(serveResponse))
	mux.Handle("POST /openai/v1/embeddings", p.handler(serveEmbedding))
	mux.Handle("POST /anthropic/v1/messages", p.handler(serveMessage))
	mux.Handle("POST /gemini/{version}/models/{method}", p.handler(serveGemini))
	mux.Handle("POST /bedrock/model/{model}/converse", p.handler(serveConverse))
}

// TakeCalls returns the calls that were served since it was last called.
func (p *Provider) TakeCalls() []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls := p.calls
	p.calls = nil
	return calls
}

// handler holds the lock while it serves, so that TakeCalls cannot miss a call whose answer a client has read.
func (p *Provider) handler(serve func(http.ResponseWriter, *request) Call) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.served++
		req, err := readRequest(r, p.served)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		time.Sleep(Latency)
		p.calls = append(p.calls, serve(w, req))
	}
}

func readRequest(r *http.Request, number int) (*request, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, fmt.Errorf("read the request: %w", err)
	}
	req := &request{http: r, number: number}
	err = json.Unmarshal(body, req)
	if err != nil {
		return nil, fmt.Errorf("decode the request: %w", err)
	}
	err = json.Unmarshal(body, &req.body)
	return req, err
}

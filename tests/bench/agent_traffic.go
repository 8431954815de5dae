package main

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"
)

const (
	// runsAtOnce are the runs of one process. A request has one turn of each.
	runsAtOnce = 3
	// A run has from minTurns to maxTurns turns. One in longRuns has twice as many.
	minTurns = 2
	maxTurns = 8
	longRuns = 20
	// One tool call in so many has a large result, and one in so many asks a sub-agent.
	largeResults = 40
	subAgents    = 12
	// One message in so many ends in words beyond ASCII.
	foreignMessages = 6
)

var (
	toolNames    = []string{"search_orders", "read_file", "run_query", "fetch_page", "open_ticket", "send_reply"}
	foreignWords = []string{" Größe geprüft, später zurück.", " 注文の状況を確認しました。", " Заказ отправлен 📦"}
)

// shape is how agent traffic departs from the usual.
type shape struct {
	// textFactor multiplies the length of every text. At 1 a span has about 9 KB.
	textFactor float64
	// images adds a picture in base64 to the task of each run.
	images bool
	// noUsage leaves the counting of tokens to the pipeline.
	noUsage bool
}

var usualShape = shape{textFactor: 1}

// agentSpan takes only its ids, name and times from span. All else is in attributes.
type agentSpan struct {
	span
	attributes []attribute
	// messages are the attributes that an instrumentation may send as a log event instead.
	messages []attribute
}

// attribute has a text, or else a number.
type attribute struct {
	key, text string
	number    int
}

// agentProcess is a program that runs agents for one tenant, and exports their spans after each turn.
type agentProcess struct {
	shape
	tenant *tenant
	prose  string
	// system and tools are the JSON that every model call repeats.
	system, tools string

	// mu keeps the requests in order, and guards the rest.
	mu        sync.Mutex
	random    *rand.Rand
	turnsLeft int
	runs      [runsAtOnce]agentRun
}

type agentRun struct {
	root      span
	turnsLeft int
	task      string
	// conversation is the JSON of the messages so far, with commas between them.
	conversation string
}

// newAgentProcess returns a process that ends its last runs after so many turns.
// Processes of one application have the same system prompt and tools.
func (w *workload) newAgentProcess(n, application, turns int, s shape) *agentProcess {
	p := &agentProcess{shape: s, prose: w.prose, turnsLeft: turns}
	p.random = rand.New(rand.NewPCG(^w.salt, uint64(application)))
	p.system = "[" + textPart(p.text(4000)) + "]"
	var tools []string
	for _, name := range toolNames[:max(1, min(len(toolNames), int(s.textFactor*float64(len(toolNames)))))] {
		tools = append(tools, fmt.Sprintf(`{"type":"function","name":"%s","description":"%s","parameters":`+
			`{"type":"object","properties":{"query":{"type":"string","description":"%s"}},"required":["query"]}}`,
			name, p.text(400), p.text(150)))
	}
	p.tools = "[" + strings.Join(tools, ",") + "]"
	p.random = rand.New(rand.NewPCG(w.salt, uint64(n)))
	return p
}

func (p *agentProcess) oneIn(n int) bool { return p.random.IntN(n) == 0 }

// text returns about so many bytes that need no escapes in JSON.
func (p *agentProcess) text(size int) string {
	text := passage(p.prose, p.random.Uint64(), max(1, int(float64(size)*p.textFactor)))
	if p.oneIn(foreignMessages) {
		text += foreignWords[p.random.IntN(len(foreignWords))]
	}
	return text
}

// imagePart returns random bytes that begin as a PNG does.
func (p *agentProcess) imagePart() string {
	image := []byte("\x89PNG\r\n\x1a\n")
	for len(image) < int(12_000*p.textFactor) {
		image = binary.BigEndian.AppendUint64(image, p.random.Uint64())
	}
	encoded := base64.StdEncoding.EncodeToString(image)
	return `{"type":"uri","modality":"image","uri":"data:image/png;base64,` + encoded + `"}`
}

func textPart(text string) string { return `{"type":"text","content":"` + text + `"}` }

func message(role string, parts ...string) string {
	return `{"role":"` + role + `","parts":[` + strings.Join(parts, ",") + `]}`
}

// turn returns the spans that end in the next turn of all runs. A child comes before its parent.
func (p *agentProcess) turn() (spans []agentSpan) {
	for i := range p.runs {
		run := &p.runs[i]
		if run.turnsLeft == 0 {
			*run = p.newRun()
		}
		run.turnsLeft--
		if run.turnsLeft > 0 {
			spans = append(spans, p.useTool(run)...)
		} else {
			spans = append(spans, p.answer(run)...)
		}
	}
	p.turnsLeft--
	return spans
}

func (p *agentProcess) newRun() agentRun {
	turns := minTurns + p.random.IntN(maxTurns-minTurns+1)
	if p.oneIn(longRuns) {
		turns *= 2
	}
	root := span{
		id: p.random.Uint64(), traceID: [2]uint64{p.random.Uint64(), p.random.Uint64()},
		user: p.random.Uint64N(2_000), model: models[p.random.IntN(len(models))],
		start: time.Now().Add(-time.Second),
	}
	root.name = "invoke_agent " + traceName
	parts := []string{textPart(fmt.Sprintf("%s Write to user%d@example.com.", p.text(700), root.user))}
	if p.images {
		parts = append(parts, p.imagePart())
	}
	task := message("user", parts...)
	return agentRun{root: root, turnsLeft: min(turns, p.turnsLeft), task: task, conversation: task}
}

// child returns a span that has just ended.
func (p *agentProcess) child(parent *span, name string, attributes ...attribute) agentSpan {
	s := agentSpan{span: *parent, attributes: attributes}
	s.id = p.random.Uint64()
	s.parent = parent.id
	s.name = name
	s.end = time.Now()
	s.start = s.end.Add(-time.Duration(p.random.Int64N(int64(time.Second))))
	return s
}

func operation(name string) attribute { return attribute{key: "gen_ai.operation.name", text: name} }

func (p *agentProcess) modelCall(parent *span, conversation, reply string) agentSpan {
	s := p.child(parent, "chat "+parent.model, operation("chat"),
		attribute{key: "gen_ai.request.model", text: parent.model},
		attribute{key: "gen_ai.request.max_tokens", number: 4096})
	if !p.noUsage {
		s.attributes = append(s.attributes,
			attribute{key: "gen_ai.usage.input_tokens", number: (len(p.system) + len(p.tools) + len(conversation)) / 4},
			attribute{key: "gen_ai.usage.output_tokens", number: len(reply) / 4})
	}
	s.messages = []attribute{
		{key: "gen_ai.system_instructions", text: p.system},
		{key: "gen_ai.tool.definitions", text: p.tools},
		{key: "gen_ai.input.messages", text: "[" + conversation + "]"},
		{key: "gen_ai.output.messages", text: "[" + reply + "]"},
	}
	return s
}

// useTool returns a model call and the tool call that it asks for, and adds both to the conversation.
func (p *agentProcess) useTool(run *agentRun) []agentSpan {
	name := toolNames[p.random.IntN(len(toolNames))]
	callID := fmt.Sprintf("call_%x", p.random.Uint64())
	arguments := `{"query":"` + p.text(150) + `"}`
	resultSize := 1100
	if p.oneIn(largeResults) {
		resultSize *= 25
	}
	result := `{"status":"ok","text":"` + p.text(resultSize) + `"}`
	reply := message("assistant", textPart(p.text(300)),
		`{"type":"tool_call","id":"`+callID+`","name":"`+name+`","arguments":`+arguments+`}`)

	spans := []agentSpan{p.modelCall(&run.root, run.conversation, reply)}
	tool := p.child(&run.root, "execute_tool "+name, operation("execute_tool"),
		attribute{key: "gen_ai.tool.name", text: name},
		attribute{key: "gen_ai.tool.call.id", text: callID},
		attribute{key: "gen_ai.tool.call.arguments", text: arguments},
		attribute{key: "gen_ai.tool.call.result", text: result})
	if p.oneIn(subAgents) {
		agent := p.child(&tool.span, "invoke_agent researcher", operation("invoke_agent"))
		question := message("user", textPart(p.text(1500)))
		spans = append(spans, p.modelCall(&agent.span, question, message("assistant", textPart(p.text(800)))), agent)
	}
	run.conversation += "," + reply + "," +
		message("tool", `{"type":"tool_call_response","id":"`+callID+`","response":`+result+`}`)
	return append(spans, tool)
}

// answer returns the last model call of a run, and its root, which alone names the user and the session.
func (p *agentProcess) answer(run *agentRun) []agentSpan {
	reply := message("assistant", textPart(p.text(900)))
	call := p.modelCall(&run.root, run.conversation, reply)
	root := agentSpan{span: run.root, attributes: []attribute{
		operation("invoke_agent"),
		{key: "user.id", text: fmt.Sprint("user-", run.root.user)},
		{key: "session.id", text: fmt.Sprint("session-", run.root.user)},
		{key: "gen_ai.input.messages", text: "[" + run.task + "]"},
		{key: "gen_ai.output.messages", text: "[" + reply + "]"},
	}}
	root.end = time.Now()
	return []agentSpan{call, root}
}

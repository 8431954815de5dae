//go:build !quick

package main

import (
	"encoding/json"
	"slices"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

func TestAgentTraffic(t *testing.T) {
	tenants := make([]*tenant, agentTenants)
	for i := range tenants {
		tenants[i] = new(tenant)
	}
	agents := shared().newFleet(tenants, agentProcesses, agentTurns, usualShape)
	var spans, size int
	sent := map[*tenant]int{}
	hasRoot := map[[2]uint64]bool{}
	for n := range agents.requests {
		p := agents.processes[n%agentProcesses]
		turn := p.turn()
		for _, s := range turn {
			hasUser := slices.ContainsFunc(s.attributes, func(a attribute) bool { return a.key == "user.id" })
			if hasRoot[s.traceID] || hasUser != s.isRoot() {
				t.Fatalf("%s follows its root, or only one of these holds: it is a root, it has a user", s.name)
			}
			hasRoot[s.traceID] = s.isRoot()
		}
		var b body
		b.agentSpans(turn)
		spans += len(turn)
		size += len(b.bytes)
		sent[p.tenant]++
	}
	for trace, ended := range hasRoot {
		if !ended {
			t.Fatalf("trace %x has no root", trace)
		}
	}
	if size/spans < 8500 || size/spans > 9500 || spans < 39_000 || spans > 41_000 {
		t.Errorf("%d spans of %d bytes", spans, size/spans)
	}
	if first, last := sent[tenants[0]], sent[tenants[agentTenants-1]]; last == 0 || first < 10*last {
		t.Errorf("the first tenant sends %d requests, and the last %d", first, last)
	}
}

func TestAgentRequestsDecode(t *testing.T) {
	p := shared().newAgentProcess(0, 0, agentTurns, shape{textFactor: 0.1, images: true})
	for range agentTurns {
		turn := p.turn()
		var binary, text body
		binary.agentSpans(turn)
		text.agentJSON(turn)
		var data tracepb.TracesData
		if err := proto.Unmarshal(binary.bytes, &data); err != nil || !json.Valid(text.bytes) {
			t.Fatalf("protobuf: %v; JSON: %s", err, text.bytes)
		}
		for _, s := range turn {
			for _, m := range s.messages {
				if !json.Valid([]byte(m.text)) {
					t.Fatalf("%s: %s", m.key, m.text)
				}
			}
		}
	}
}

package spanmap

import (
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// claudeCodeTypes gives the types of Claude Code's spans. A tool's execution repeats the id of the call, and must not
// count as a second tool.
var claudeCodeTypes = map[string]string{
	"interaction": typeAgent, "llm_request": typeGeneration, "tool": typeTool, "tool.execution": typeSpan,
}

// claudeCode is Claude Code and the Claude Agent SDK. Its attributes have no prefix, so each rule checks the sender.
var claudeCode = convention{
	kind:            rules{{26, func(s *span) jsonv.Value { return answer(claudeCodeTypes[s.claudeCodeType()]) }}},
	name:            rules{{60, onClaudeCode("tool", truthy("tool_name"))}},
	statusMessage:   rules{{30, claudeCodeError}},
	completionStart: rules{{50, onClaudeCode("llm_request", waited(time.Millisecond, "ttft_ms"))}},
	usage:           []usageRule{{44, claudeCodeUsage}},
	input:           rules{{40, claudeCodeInput}},
	output:          rules{{40, claudeCodeOutput}},
}

// claudeCodeType returns what a span of Claude Code's stands for, such as "llm_request", and "" for any other span.
func (s *span) claudeCodeType() string {
	if kind, ok := strings.CutPrefix(s.Name, "claude_code."); ok {
		return kind
	}
	if strings.HasPrefix(s.Scope.Name, "com.anthropic.claude_code") {
		return s.get("span.type").Str()
	}
	return ""
}

// onClaudeCode limits a rule to one type of Claude Code's spans.
func onClaudeCode(kind string, read func(*span) jsonv.Value) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value {
		if s.claudeCodeType() != kind {
			return jsonv.Value{}
		}
		return read(s)
	}
}

func claudeCodeError(s *span) jsonv.Value {
	if s.claudeCodeType() == "" {
		return jsonv.Value{}
	}
	return answer(s.get("error").Str())
}

func claudeCodeInput(s *span) jsonv.Value {
	switch s.claudeCodeType() {
	case "interaction":
		return s.takeUnredacted("user_prompt")
	case "llm_request":
		return s.takeUnredacted("new_context")
	case "tool":
		if arguments := s.takeUnredacted("tool_input"); arguments.Present() {
			return withoutHeading(arguments)
		}
		return s.first(given, "full_command", "file_path", "skill_name", "subagent_type")
	default:
		return jsonv.Value{}
	}
}

func claudeCodeOutput(s *span) jsonv.Value {
	switch s.claudeCodeType() {
	case "llm_request":
		return s.takeUnredacted("response.model_output")
	case "tool":
		if result := s.takeUnredacted("new_context"); result.Present() {
			return withoutHeading(result)
		}
		event := index(s.event("tool.output").Attributes)
		return event.first(given, "output", "content", "diff")
	default:
		return jsonv.Value{}
	}
}

// takeUnredacted is take, except for the mark that Claude Code sends in place of content that it may not export.
func (s *span) takeUnredacted(key string) jsonv.Value {
	if s.get(key).Str() == "<REDACTED>" {
		return jsonv.Value{}
	}
	return s.take(key)
}

// withoutHeading removes the line, such as "[TOOL INPUT: Read]", that precedes a tool's JSON.
func withoutHeading(v jsonv.Value) jsonv.Value {
	heading, rest, found := strings.Cut(v.Str(), "\n")
	if found && strings.HasPrefix(heading, "[TOOL ") && strings.HasSuffix(heading, "]") {
		return jsonv.NewString(rest)
	}
	return v
}

// claudeCodeUsage reads Anthropic's counts, which Claude Code sends without a prefix.
func claudeCodeUsage(s *span) (report usage.Report, ok bool) {
	if s.claudeCodeType() != "llm_request" {
		return report, false
	}
	s.addCount(&report, usage.Input, usage.Within, s.get("input_tokens"))
	s.addCount(&report, usage.Output, usage.Within, s.get("output_tokens"))
	s.addCount(&report, usage.CacheRead, usage.AlwaysBeside, s.get("cache_read_tokens"))
	s.addCount(&report, usage.CacheWrite, usage.AlwaysBeside, s.get("cache_creation_tokens"))
	return report, !report.Empty()
}

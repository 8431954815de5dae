package spanmap

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// DecodeMetadata undoes the JSON encoding that Langfuse's SDKs give each metadata value from Python 5 and
// JavaScript 6 on. It runs before Map or Legacy. The request's headers name the SDK for all spans, including
// those that the SDK exports for other libraries. Without the headers, each span's own scope names it.
func DecodeMetadata(spans []otlp.Span, sender row.Attribution) {
	isLangfuseSDK := sender.SDKName == "python" || sender.SDKName == "javascript"
	senderEncodes := isLangfuseSDK && encodesMetadata(sender.SDKName, sender.SDKVersion)
	for i := range spans {
		s := &spans[i]
		if !senderEncodes && !scopeEncodesMetadata(s) {
			continue
		}
		members := slices.Clone(s.Attributes.Members())
		for j := range members {
			m := &members[j]
			if strings.HasPrefix(m.Key, observationMetadata.prefix) || strings.HasPrefix(m.Key, traceMetadata.prefix) {
				m.Value = m.Value.Parsed()
			}
		}
		s.Attributes = jsonv.NewObject(members...)
		s.TypedMetadata = true
	}
}

func scopeEncodesMetadata(s *otlp.Span) bool {
	if s.Scope.Name != langfuseScope {
		return false
	}
	return encodesMetadata(s.Resource.Get("telemetry.sdk.language").Str(), s.Scope.Version)
}

func encodesMetadata(language, version string) bool {
	major, _ := majorMinor(strings.TrimPrefix(version, "v"))
	return major >= 6 || (major == 5 && language == "python")
}

// majorMinor returns the first two numbers of a version. A missing number is 0.
func majorMinor(version string) (major, minor int64) {
	first, rest, _ := strings.Cut(version, ".")
	second, _, _ := strings.Cut(rest, ".")
	major, _ = leadingInteger(jsonv.NewString(first)).Int()
	minor, _ = leadingInteger(jsonv.NewString(second)).Int()
	return major, minor
}

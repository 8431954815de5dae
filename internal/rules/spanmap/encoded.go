package spanmap

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// DecodeMetadata undoes the JSON encoding that Langfuse's SDKs give each metadata value from Python 5 and
// JavaScript 6 on. It runs before Map or Legacy. The SDK is known by the request's headers, which also cover the
// spans of other libraries that it exports, or else by the span's own scope.
func DecodeMetadata(spans []otlp.Span, sender row.Attribution) {
	all := (sender.SDKName == "python" || sender.SDKName == "javascript") && encodesMetadata(sender.SDKName, sender.SDKVersion)
	for i := range spans {
		s := &spans[i]
		if !all && (s.Scope.Name != langfuseScope || !encodesMetadata(s.Resource.Get("telemetry.sdk.language").Str(), s.Scope.Version)) {
			continue
		}
		members := slices.Clone(s.Attributes.Members())
		for j := range members {
			if m := &members[j]; strings.HasPrefix(m.Key, observationMetadata.prefix) || strings.HasPrefix(m.Key, traceMetadata.prefix) {
				m.Value = m.Value.Parsed()
			}
		}
		s.Attributes = jsonv.NewObject(members...)
		s.TypedMetadata = true
	}
}

func encodesMetadata(language, version string) bool {
	major, _, _ := strings.Cut(strings.TrimPrefix(version, "v"), ".")
	n, _ := leadingInteger(jsonv.NewString(major)).Int()
	return n >= 6 || (n == 5 && language == "python")
}

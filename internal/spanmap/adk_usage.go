package spanmap

import (
	"strings"

	"github.com/tracefold/tracefold/internal/jsonv"
	"github.com/tracefold/tracefold/internal/usage"
)

const adkScope = "gcp.vertex.agent"

// adkUsage adds the parts that ADK reports only inside the model's response. Whether its output count includes the
// thoughts depends on its version, and the response's total tells.
func adkUsage(s *span) (usage.Report, bool) {
	const field = "usage_metadata"
	if s.Scope.Name != adkScope {
		return usage.Report{}, false
	}
	response := s.get(adkResponseKey)
	if response.Kind() == jsonv.String && !strings.Contains(response.Str(), field) {
		return usage.Report{}, false
	}
	report := s.countAttributes(usage.Within)
	report.Complete(usage.ReportOf(s.parsed(adkResponseKey).Get(field), &s.adjusted))
	return report, !report.Empty()
}

package spanmap

import "github.com/tracefold/tracefold/internal/rules/usage"

const adkScope = "gcp.vertex.agent"

// adkUsage adds the parts that ADK reports only inside the model's response. Whether its output count includes the
// thoughts depends on its version, and the response's total tells.
func adkUsage(s *span) (usage.Report, bool) {
	if s.Scope.Name != adkScope {
		return usage.Report{}, false
	}
	report := s.countAttributes(usage.Within)
	report.Complete(usage.ReportOf(s.fieldOf(adkResponseKey, "usage_metadata"), &s.adjusted))
	return report, !report.Empty()
}

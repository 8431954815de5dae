package unpriced

import (
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// Report is a survey as operators see it.
type Report struct {
	// CheckedAt is when the tables were read, and is zero if they could not be yet. The calls arrived after Since.
	CheckedAt time.Time `json:"checkedAt,omitzero"`
	Since     time.Time `json:"since,omitzero"`
	// Error is why the latest attempt to read them failed.
	Error string `json:"error,omitempty"`
	// Models has every project's most called, then every project's second, and so on. It is never nil.
	Models []Model `json:"models"`
	// OmittedModels and OmittedCalls count what Models has no room for.
	OmittedModels int64 `json:"omittedModels"`
	OmittedCalls  int64 `json:"omittedCalls"`
}

// Model is the calls of one project and model name that have no cost for one cause.
type Model struct {
	ProjectID   string `json:"projectId"`
	ProjectName string `json:"projectName"`
	// Name is written as Escape does.
	Name      string    `json:"model"`
	Cause     string    `json:"cause"`
	Calls     int64     `json:"calls"`
	LastStart time.Time `json:"lastStartTime"`
	Remedy
}

// NewReport gives a survey the projects' names, and the remedies that fit the prices as they stand.
// The commands name dataDir, unless that is empty.
func NewReport(found *avro.UnpricedSurvey, current *catalog.Catalog, dataDir string) *Report {
	report := &Report{
		Error: found.Error, Models: []Model{}, OmittedModels: found.OmittedGroups, OmittedCalls: found.OmittedCalls,
	}
	if found.At != 0 {
		report.CheckedAt = found.At.Std()
		report.Since = found.Since.Std()
	}
	advice := adviser{prices: current.Prices(), besideLangfuse: current.Attached(), dataDir: dataDir}
	for _, group := range liveGroups(found, current) {
		project, _ := current.Projects.Get(group.ProjectID)
		report.Models = append(report.Models, Model{
			ProjectID: group.ProjectID, ProjectName: project.Name, Name: Escape(group.Model), Cause: group.Cause,
			Calls: group.Calls, LastStart: group.LastStart.Std(), Remedy: advice.remedy(group),
		})
	}
	return report
}

// liveGroups leaves out the projects that have been deleted since the survey.
func liveGroups(found *avro.UnpricedSurvey, current *catalog.Catalog) []avro.UnpricedGroup {
	var groups []avro.UnpricedGroup
	for _, group := range found.Groups {
		_, deleted := current.Deletions.Projects.Get(group.ProjectID)
		if !deleted {
			groups = append(groups, group)
		}
	}
	return groups
}

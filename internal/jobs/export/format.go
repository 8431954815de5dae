// Package export writes a project's rows to files in a bucket or a folder, for one range of time or on a schedule.
//
// An export is a series of windows. A window has one file for each directory, and a manifest that is written last.
package export

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/rules/writemode"
)

// Format says which files an export has, and what is in them.
type Format = catalog.ExportFormat

// The sources, by the names that a manifest gives them.
const (
	sourceEvents = "EVENTS"
	sourceLegacy = "TRACES_OBSERVATIONS"
	sourceBoth   = "TRACES_OBSERVATIONS_EVENTS"
)

// The file types.
const (
	typeJSON    = "JSON"
	typeJSONL   = "JSONL"
	typeCSV     = "CSV"
	typeParquet = "PARQUET"
)

var (
	// sourceNames has our names, and those of Langfuse's API and manifests.
	sourceNames = map[string]string{
		"events":                     sourceEvents,
		"observations_v2":            sourceEvents,
		"legacy":                     sourceLegacy,
		"traces_observations":        sourceLegacy,
		"legacy_traces_observations": sourceLegacy,
		"both":                       sourceBoth,
		"traces_observations_events": sourceBoth,
		"legacy_traces_and_enriched_observations": sourceBoth,
	}
	typeNames = map[string]string{
		"json": typeJSON, "jsonl": typeJSONL, "ndjson": typeJSONL, "csv": typeCSV, "parquet": typeParquet,
	}

	directoriesOf = map[string][]*directory{
		sourceEvents: {scores, events},
		sourceLegacy: {scores, traces, observations},
		sourceBoth:   {scores, traces, observations, events},
	}
)

// FieldGroups are all groups of an observation's columns, in their default order.
var FieldGroups = []string{
	"core", "basic", "time", "io", "metadata", "model", "usage", "prompt", "metrics", "tools", "trace_context",
	"experiment",
}

func plainName(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

// NewFormat reads names in any letter case. No groups means all, and core is always there.
func NewFormat(source, fileType string, groups []string, compressed bool) (Format, error) {
	f := Format{
		Source:   sourceNames[plainName(source)],
		FileType: typeNames[strings.TrimPrefix(plainName(fileType), ".")],
	}
	if f.Source == "" {
		return f, fmt.Errorf("the source %q is not events, legacy or both", source)
	}
	if f.FileType == "" {
		return f, fmt.Errorf("the format %q is not json, jsonl, csv or parquet", fileType)
	}
	f.Compressed = compressed && f.FileType != typeParquet
	if len(groups) == 0 {
		groups = FieldGroups
	}
	for _, group := range groups {
		name := plainName(group)
		switch {
		case !slices.Contains(FieldGroups, name):
			return f, fmt.Errorf("the field group %q is not one of %s", group, strings.Join(FieldGroups, ", "))
		case !slices.Contains(f.FieldGroups, name):
			f.FieldGroups = append(f.FieldGroups, name)
		}
	}
	if !slices.Contains(f.FieldGroups, "core") {
		f.FieldGroups = slices.Insert(f.FieldGroups, 0, "core")
	}
	return f, nil
}

// DefaultSource is the one that holds every span in a write mode.
func DefaultSource(writeMode string) string {
	if writeMode == writemode.ModeLegacy {
		return sourceLegacy
	}
	return sourceEvents
}

// checkSource refuses a source that would stay empty for ever.
func checkSource(source, writeMode string) error {
	if (source == sourceEvents && writeMode == writemode.ModeLegacy) ||
		(source == sourceLegacy && writeMode == writemode.ModeEventsOnly) {
		return fmt.Errorf("the write mode %s does not fill the tables of the source %s: "+
			"create the export with another --source", writeMode, source)
	}
	return nil
}

// kindOfFile gives a format's extension, its name in a manifest, and its content type.
func kindOfFile(f Format) (extension, name, contentType string) {
	extension = strings.ToLower(f.FileType)
	switch {
	case f.FileType == typeParquet:
		return extension, extension, "application/vnd.apache.parquet"
	case f.Compressed:
		return extension + ".gz", extension + "-gzip", "application/gzip"
	}
	textTypes := map[string]string{typeJSON: "application/json", typeJSONL: "application/x-ndjson", typeCSV: "text/csv"}
	return extension, extension + "-raw", textTypes[f.FileType] + "; charset=utf-8"
}

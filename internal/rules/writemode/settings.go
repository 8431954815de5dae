// Package writemode decides which tables a request is written to, by Langfuse's write modes.
package writemode

import (
	"fmt"
	"time"
)

// The write modes. The default, "", sends OTLP to events_full and the batch API to the legacy tables and staging.
const (
	ModeLegacy     = "legacy"
	ModeDual       = "dual"
	ModeEventsOnly = "events_only"
)

// The behaviours for OTLP from a client that does not choose direct writes.
const (
	BehaviourDirect    = "direct"
	BehaviourDualWrite = "dual_write"
)

// The environment variables of the settings.
const (
	ModeVariable      = "LANGFUSE_MIGRATION_V4_WRITE_MODE"
	BehaviourVariable = "LANGFUSE_MIGRATION_V4_NATIVE_OTEL_BEHAVIOUR"
	PreviewVariable   = "LANGFUSE_MIGRATION_V4_ALLOW_PREVIEW_OPT_IN"
	OrgCutoffVariable = "LANGFUSE_MIGRATION_V4_OTEL_DIRECT_WRITE_ORG_CREATED_CUTOFF"
)

// Settings are the operator's choices. The zero value is the default and is valid.
type Settings struct {
	Mode string
	// OTelBehaviour, if unset, is dual_write in the legacy mode and direct in every other.
	OTelBehaviour string
	// AllowPreview says that Langfuse's UI may read the events tables. Only events_only needs it.
	AllowPreview bool
	// OrgCutoff, if set, moves the plain OTel exporters of organisations created since then to direct writes.
	OrgCutoff time.Time
}

// Targets are where a request is written. If all are false it is refused.
type Targets struct {
	// Direct is one events_full row for each span.
	Direct bool
	// Legacy is the tables traces and observations.
	Legacy bool
	// Staging is tracefold_staging, from which propagation fills events_full.
	Staging bool
}

// Validate refuses unknown values, and the combinations in which data would be written where nothing reads it.
func (s Settings) Validate() error {
	switch {
	case s.Mode != "" && s.Mode != ModeLegacy && s.Mode != ModeDual && s.Mode != ModeEventsOnly:
		return fmt.Errorf("%s is %q; use %s, %s or %s, or leave it unset",
			ModeVariable, s.Mode, ModeLegacy, ModeDual, ModeEventsOnly)
	case s.OTelBehaviour != "" && s.OTelBehaviour != BehaviourDirect && s.OTelBehaviour != BehaviourDualWrite:
		return fmt.Errorf("%s is %q; use %s or %s, or leave it unset",
			BehaviourVariable, s.OTelBehaviour, BehaviourDirect, BehaviourDualWrite)
	case s.Mode == ModeLegacy && s.OTelBehaviour == BehaviourDirect:
		return s.conflict(BehaviourVariable, BehaviourDirect, "that mode does not write events_full")
	case s.Mode == ModeEventsOnly && s.OTelBehaviour == BehaviourDualWrite:
		return s.conflict(BehaviourVariable, BehaviourDualWrite, "that mode does not write the legacy tables")
	case s.Mode == ModeEventsOnly && !s.AllowPreview:
		return s.conflict(PreviewVariable, "false", "Langfuse's UI would read only tables that are not written")
	default:
		return nil
	}
}

func (s Settings) conflict(variable, value, why string) error {
	return fmt.Errorf("%s=%s cannot be combined with %s=%s: %s", ModeVariable, s.Mode, variable, value, why)
}

// Batch returns where the traces and observations of the batch API go. Scores are stored in every mode.
func (s Settings) Batch() Targets {
	return Targets{Legacy: s.Mode != ModeEventsOnly, Staging: s.Mode != ModeEventsOnly && s.Mode != ModeLegacy}
}

// Logs returns where OTLP log events go. Their span's path depends on another request, so they go to every table
// that a span can go to. Whether the row is staged is up to the span.
func (s Settings) Logs() Targets {
	return Targets{
		Direct: s.Mode != ModeLegacy,
		Legacy: s.Mode == ModeLegacy || s.Mode == ModeDual || s.OTelBehaviour == BehaviourDualWrite,
	}
}

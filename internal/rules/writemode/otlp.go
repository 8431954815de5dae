package writemode

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// Path says why an OTLP request is written directly, or that it is not. It is a metric label.
type Path string

// The paths, in the order in which they are tried.
const (
	DirectHeader    Path = "direct_header"
	DirectEnv       Path = "direct_env"
	DirectScope     Path = "direct_scope"
	DirectOrgCutoff Path = "direct_org_cutoff"
	Dual            Path = "dual"
)

// directVersion is the ingestion version that chooses direct writes. It is the newest.
const directVersion = 4

// Client is the sender of an OTLP request. A header that was not sent is "".
type Client struct {
	SDKName, SDKVersion, IngestionVersion string
	OrgCreated                            time.Time
}

// CheckIngestionVersion refuses an x-langfuse-ingestion-version that this version does not know.
func CheckIngestionVersion(header string) error {
	n, ok := ingestionVersion(header)
	if header != "" && (!ok || n > directVersion) {
		return fmt.Errorf("unsupported x-langfuse-ingestion-version: %.20q; the newest is %d", header, directVersion)
	}
	return nil
}

// ingestionVersion reads the integer at the start of the header.
func ingestionVersion(header string) (int, bool) {
	header = strings.TrimSpace(header)
	after := strings.TrimLeft(strings.TrimLeft(header, "+-"), digits)
	if len(after) == len(header) {
		return 0, false
	}
	n, err := strconv.Atoi(header[:len(header)-len(after)])
	return n, err == nil
}

// OTLP chooses one path for a whole request. It reads the export only where the behaviour is dual_write.
func (s Settings) OTLP(client Client, e *otlp.Export) (Path, Targets) {
	path := s.path(client, e)
	switch {
	case s.Mode == ModeLegacy:
		return path, Targets{Legacy: true}
	case path == Dual:
		return path, Targets{Legacy: true, Staging: true}
	default:
		return path, Targets{Direct: true, Legacy: s.Mode == ModeDual}
	}
}

func (s Settings) path(client Client, e *otlp.Export) Path {
	isNewOrg := !s.OrgCutoff.IsZero() && !client.OrgCreated.Before(s.OrgCutoff)
	switch {
	case client.supportsDirect():
		return DirectHeader
	case s.OTelBehaviour != BehaviourDualWrite && s.Mode != ModeLegacy:
		return DirectEnv
	case knowsExperiments(e) && hasExperiment(e):
		return DirectScope
	case isNewOrg && client.SDKName == "" && !hasLangfuseScope(e):
		return DirectOrgCutoff
	default:
		return Dual
	}
}

// supportsDirect reports whether the client puts the trace's fields on every span.
func (c Client) supportsDirect() bool {
	if n, _ := ingestionVersion(c.IngestionVersion); n == directVersion {
		return true
	}
	v, ok := parseVersion(c.SDKVersion)
	return ok && ((c.SDKName == "python" && v.release[0] >= 4) || (c.SDKName == "javascript" && v.release[0] >= 5))
}

// knowsExperiments reports whether the first scope is a Langfuse SDK whose experiment spans carry their trace's fields.
func knowsExperiments(e *otlp.Export) bool {
	for first := range e.Origins() {
		v, ok := parseVersion(first.Scope.Version)
		if !ok || !isLangfuse(first) {
			return false
		}
		switch first.Resource.Get("telemetry.sdk.language").Str() {
		case "python":
			return v.atLeast(3, 9, 0)
		case "js", "javascript":
			return v.atLeast(4, 4, 0)
		default:
			return false
		}
	}
	return false
}

func hasExperiment(e *otlp.Export) bool {
	for _, trace := range e.Traces {
		spans, _ := otlp.Decode(trace.Payload) // Splitting has checked the payload.
		for i := range spans {
			if spanmap.Environment(&spans[i]) == "sdk-experiment" {
				return true
			}
		}
	}
	return false
}

func hasLangfuseScope(e *otlp.Export) bool {
	for origin := range e.Origins() {
		if isLangfuse(origin) {
			return true
		}
	}
	return false
}

func isLangfuse(o *otlp.Origin) bool {
	return strings.Contains(strings.ToLower(o.Scope.Name), "langfuse")
}

const digits = "0123456789"

// version is X.Y.Z, as npm and PyPI write it.
type version struct {
	release    [3]int
	prerelease bool
}

func parseVersion(text string) (v version, ok bool) {
	text, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimSpace(text), "v"), "+")
	text, _, v.prerelease = strings.Cut(text, "-")
	stem := strings.TrimRight(text, digits)
	for _, stage := range []string{"a", "b", "rc"} {
		if release, found := strings.CutSuffix(stem, stage); found && stem != text {
			text = release
			v.prerelease = true
			break
		}
	}
	if strings.Count(text, ".") != len(v.release)-1 {
		return v, false
	}
	for i := range v.release {
		var number string
		number, text, _ = strings.Cut(text, ".")
		n, err := strconv.Atoi(number)
		if err != nil {
			return v, false
		}
		v.release[i] = n
	}
	return v, true
}

// atLeast compares v with a release, whose own pre-releases are below it.
func (v version) atLeast(release ...int) bool {
	comparison := slices.Compare(v.release[:], release)
	return comparison > 0 || (comparison == 0 && !v.prerelease)
}

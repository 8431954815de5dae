package writemode

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/rules/otlp"
)

var (
	eventsOnly = Settings{Mode: ModeEventsOnly, AllowPreview: true}
	dualWrite  = Settings{Mode: ModeDual, OTelBehaviour: BehaviourDualWrite}

	direct, legacy = Targets{Direct: true}, Targets{Legacy: true}
	both, staged   = Targets{Direct: true, Legacy: true}, Targets{Legacy: true, Staging: true}
)

// export has a scope without spans for each name, and then one span of another scope.
func export(t *testing.T, language, version, environment string, scopes ...string) *otlp.Export {
	t.Helper()
	var empty strings.Builder
	for _, name := range scopes {
		fmt.Fprintf(&empty, `{"scope":{"name":%q,"version":%q}},`, name, version)
	}
	e, err := otlp.SplitJSON(fmt.Appendf(nil,
		`{"resourceSpans":[{"resource":{"attributes":[{"key":"telemetry.sdk.language","value":{"stringValue":%q}}]},
		"scopeSpans":[%s{"spans":[{"traceId":"1","spanId":"2","attributes":[{"key":"langfuse.environment",
		"value":{"stringValue":%q}}]}]}]}]}`,
		language, empty.String(), environment), 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestKindsOfOTLPClient(t *testing.T) {
	plain := export(t, "go", "1.0.0", "prod", "net/http")
	for name, c := range map[string]struct {
		client               Client
		export               *otlp.Export
		byDefault, dualWrite Path
	}{
		"Python SDK 4": {
			Client{SDKName: "python", SDKVersion: "4.0.0"},
			export(t, "python", "4.0.0", "prod", "langfuse-sdk"), DirectHeader, DirectHeader,
		},
		"JS SDK 5": {
			Client{SDKName: "javascript", SDKVersion: "5.2.1"},
			export(t, "js", "5.2.1", "prod", "langfuse-sdk"), DirectHeader, DirectHeader,
		},
		"Python SDK 3": {
			Client{SDKName: "python", SDKVersion: "3.9.0"},
			export(t, "python", "3.9.0", "prod", "langfuse-sdk"), DirectEnv, Dual,
		},
		"JS SDK 4, experiment": {
			Client{SDKName: "javascript", SDKVersion: "4.4.0"},
			export(t, "js", "4.4.0", "sdk-experiment", "langfuse-sdk"), DirectEnv, DirectScope,
		},
		"exporter with version": {Client{IngestionVersion: "4"}, plain, DirectHeader, DirectHeader},
		"exporter without":      {Client{}, plain, DirectEnv, Dual},
		"collector, header sent": {
			Client{IngestionVersion: "4"},
			export(t, "python", "4.0.0", "prod", "langfuse-sdk"), DirectHeader, DirectHeader,
		},
		"collector, headers dropped": {Client{}, export(t, "python", "4.0.0", "prod", "langfuse-sdk"), DirectEnv, Dual},
	} {
		expect := func(s Settings, e *otlp.Export, path Path, targets Targets) {
			if gotPath, got := s.OTLP(c.client, e); gotPath != path || got != targets {
				t.Errorf("%s with %+v: %s %+v, want %s %+v", name, s, gotPath, got, path, targets)
			}
		}
		// Without dual_write the export is not read at all.
		expect(Settings{}, nil, c.byDefault, direct)
		expect(eventsOnly, nil, c.byDefault, direct)
		expect(Settings{Mode: ModeDual}, nil, c.byDefault, both)
		expect(Settings{Mode: ModeLegacy}, c.export, c.dualWrite, legacy)
		if c.dualWrite == Dual {
			expect(dualWrite, c.export, Dual, staged)
			expect(Settings{OTelBehaviour: BehaviourDualWrite}, c.export, Dual, staged)
		} else {
			expect(dualWrite, c.export, c.dualWrite, both)
			expect(Settings{OTelBehaviour: BehaviourDualWrite}, c.export, c.dualWrite, direct)
		}
	}
}

func TestBatchClient(t *testing.T) {
	for mode, want := range map[string]Targets{"": staged, ModeDual: staged, ModeLegacy: legacy, ModeEventsOnly: {}} {
		if got := (Settings{Mode: mode}).Batch(); got != want {
			t.Errorf("mode %q: %+v, want %+v", mode, got, want)
		}
	}
}

func TestSDKVersions(t *testing.T) {
	for version, want := range map[string]bool{
		"v4.0.0": true, "4.0.0rc1": true, "4.0.0b12": true, "4.0.0-beta.1": true, "10.0.0+local": true,
		"3.99.0": false, "4": false, "4.0": false, "4.0.0.1": false, "4.0.0.dev1": false, "4.0.0a": false, "": false,
	} {
		if got := (Client{SDKName: "python", SDKVersion: version}).supportsDirect(); got != want {
			t.Errorf("python %q: direct = %v", version, got)
		}
	}
	if (Client{SDKName: "go", SDKVersion: "9.0.0", IngestionVersion: "3"}).supportsDirect() {
		t.Error("an unknown SDK is direct")
	}
}

func TestExperimentScope(t *testing.T) {
	const experiment = "SDK-Experiment"
	for name, c := range map[string]struct {
		export *otlp.Export
		want   Path
	}{
		"at the threshold":         {export(t, "python", "3.9.0", experiment, "My-Langfuse"), DirectScope},
		"its pre-release":          {export(t, "python", "3.9.0rc1", experiment, "langfuse-sdk"), Dual},
		"a later pre-release":      {export(t, "python", "3.10.0a1", experiment, "langfuse-sdk"), DirectScope},
		"older JS":                 {export(t, "javascript", "4.3.9", experiment, "langfuse-sdk"), Dual},
		"another language":         {export(t, "go", "9.0.0", experiment, "langfuse-sdk"), Dual},
		"another scope goes first": {export(t, "python", "3.9.0", experiment, "httpx", "langfuse-sdk"), Dual},
	} {
		if got, _ := dualWrite.OTLP(Client{}, c.export); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestOrgCutoff(t *testing.T) {
	s := dualWrite
	s.OrgCutoff = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	plain := export(t, "go", "1.0.0", "prod", "net/http")
	for name, c := range map[string]struct {
		client Client
		export *otlp.Export
		want   Path
	}{
		"on the day":  {Client{OrgCreated: s.OrgCutoff}, plain, DirectOrgCutoff},
		"before it":   {Client{OrgCreated: s.OrgCutoff.Add(-time.Second)}, plain, Dual},
		"a named SDK": {Client{OrgCreated: s.OrgCutoff, SDKName: "python"}, plain, Dual},
		"a Langfuse scope": {
			Client{OrgCreated: s.OrgCutoff},
			export(t, "go", "1.0.0", "prod", "net/http", "langfuse-sdk"), Dual,
		},
	} {
		if got, _ := s.OTLP(c.client, c.export); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestValidate(t *testing.T) {
	for _, s := range []Settings{
		{}, eventsOnly, dualWrite, {Mode: ModeLegacy}, {Mode: ModeDual, OTelBehaviour: BehaviourDirect},
		{OTelBehaviour: BehaviourDualWrite},
	} {
		if err := s.Validate(); err != nil {
			t.Errorf("%+v: %v", s, err)
		}
	}
	for s, names := range map[Settings]string{
		{Mode: "both"}:          ModeVariable,
		{OTelBehaviour: "dual"}: BehaviourVariable,
		{Mode: ModeLegacy, OTelBehaviour: BehaviourDirect}: BehaviourVariable + "=direct",
		{
			Mode: ModeEventsOnly, OTelBehaviour: BehaviourDualWrite, AllowPreview: true,
		}: BehaviourVariable + "=dual_write",
		{Mode: ModeEventsOnly}: PreviewVariable + "=false",
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), names) {
			t.Errorf("%+v: %v, want an error that names %s", s, err, names)
		}
	}
}

func TestCheckIngestionVersion(t *testing.T) {
	for header, ok := range map[string]bool{
		"": true, "1": true, "04": true, "4.1-beta": true, "5": false, "v4": false, "99999999999999999999": false,
	} {
		if err := CheckIngestionVersion(header); (err == nil) != ok {
			t.Errorf("%q: %v", header, err)
		}
	}
}

func FuzzParseVersion(f *testing.F) {
	f.Add("v3.9.0rc1+local")
	f.Fuzz(func(t *testing.T, text string) {
		if v, ok := parseVersion(text); ok {
			again, ok := parseVersion(fmt.Sprintf("%d.%d.%d", v.release[0], v.release[1], v.release[2]))
			if !ok || again.release != v.release {
				t.Errorf("%q reads as %v, which reads as %v", text, v, again)
			}
		}
	})
}

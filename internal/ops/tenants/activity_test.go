package tenants

import (
	"testing"

	"github.com/tracefold/tracefold/api/lanes"
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/ops/status"
)

func TestASettingOutranksAReport(t *testing.T) {
	flooding := avro.TenantReport{Lane: "overflow", Reason: "flood"}
	for name, c := range map[string]struct {
		tenant       Tenant
		report       avro.TenantReport
		lane, reason string
	}{
		"quiet":             {Tenant{}, avro.TenantReport{ProjectID: "another", Lane: "overflow"}, "main", ""},
		"moved by the API":  {Tenant{}, flooding, "overflow", "flood"},
		"pinned since":      {Tenant{Pinned: "main"}, flooding, "main", lanes.ReasonPinned},
		"paused and pinned": {Tenant{Pinned: "main", Paused: true}, flooding, "held", lanes.ReasonPaused},
		"throttled since":   {Tenant{Throttle: 5}, flooding, "held", lanes.ReasonThrottled},
		"resumed since":     {Tenant{}, avro.TenantReport{Lane: "held", Reason: lanes.ReasonPaused}, "main", ""},
	} {
		got := WithActivity([]Tenant{c.tenant}, []status.Tenant{{TenantReport: c.report}})[0]
		if got.Lane != c.lane || got.Reason != c.reason {
			t.Errorf("%s: the lane is %q because of %q", name, got.Lane, got.Reason)
		}
	}
}

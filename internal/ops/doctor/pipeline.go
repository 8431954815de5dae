package doctor

import (
	"fmt"

	"github.com/tracefold/tracefold/internal/ops/status"
)

// Pipeline checks what the processes have found out: that events were lost, or that the disk is full.
func Pipeline(overview *status.Overview) []Finding {
	findings := []Finding{Pass("Gaps", "none is open")}
	if len(overview.Gaps) > 0 {
		text := fmt.Sprintf("%d open, such as: %s", len(overview.Gaps), overview.Gaps[0].Message)
		findings[0] = Fail("Gaps", text, "Run `tracefold recover`. `tracefold status` lists the gaps.")
	}
	if overview.DiskFull {
		findings = append(findings, Fail("Disk", status.DiskFullText, "Free some space, or lower --disk-reserve."))
	}
	return findings
}

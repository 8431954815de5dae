package status

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/api/lanes"
	"github.com/tracefold/tracefold/avro"
)

// reportedTenants bounds the tenants of a report and of an overview.
const reportedTenants = 20

// ReportAPI returns what an API process has to report, from its metrics and its router.
func ReportAPI(metrics prometheus.Gatherer, router *lanes.Router) *avro.APIReport {
	report := new(avro.APIReport)
	families, _ := metrics.Gather()
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			count := int64(metric.GetCounter().GetValue())
			for _, label := range metric.GetLabel() {
				series := family.GetName() + " " + label.GetName()
				value := label.GetValue()
				switch {
				case series == "tracefold_api_events_total outcome" && value == "accepted":
					report.Accepted += count
				case series == "tracefold_api_events_total outcome" && value == "refused":
					report.Refused += count
				case series == "tracefold_api_requests_total status" && value >= "400" && value != "404":
					report.RefusedRequests += count
				}
			}
		}
	}
	for _, activity := range router.Busiest(reportedTenants, time.Now()) {
		report.Tenants = append(report.Tenants, avro.TenantReport(activity))
	}
	return report
}

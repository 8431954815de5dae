package status

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs"
	"github.com/tracefold/tracefold/internal/pipeline/cost"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

const (
	// pollInterval is how soon a change of state is reported.
	pollInterval = 250 * time.Millisecond
	// rateSpan is the time over which rates are taken.
	rateSpan      = sampleInterval
	maxErrorBytes = 2000
	keepFor       = historySpan + 10*time.Minute
	trimInterval  = 5 * time.Minute
)

// A report's record has these headers. They are not fields, so that an older version can still read the report.
const (
	// settingsHeader holds the process's jobs.Settings as JSON.
	settingsHeader = "job-settings"
	// costsHeader holds, as JSON, the statements of the tenants that cost the process most.
	costsHeader = "tenant-costs"
	// diskFullHeader is there while Reporter.DiskFull is true.
	diskFullHeader = "disk-full"
)

// Reporter tells the cluster about this process.
type Reporter struct {
	Tracker         *Tracker
	Worker, Version string
	Roles           []string
	Monitors        []*stage.Monitor
	Settings        jobs.Settings
	// Costs are the ledgers of the process's roles.
	Costs []*cost.Ledger
	// DiskFull, if set, reports whether the process refuses events because its disk reserve is reached.
	DiskFull func() bool
	// API returns the counts and tenants. It is nil without the role api.
	API func() *avro.APIReport
	// Unpriced returns the survey to publish, if this process has one. It is nil in a process that cannot lead the
	// jobs.
	Unpriced func() *avro.UnpricedSurvey

	// sent are the reports of the last rateSpan and the one before, oldest first.
	sent                 []*avro.Report
	sampledAt, trimmedAt time.Time
	// survey is the last that was published.
	survey       *avro.UnpricedSurvey
	surveySentAt time.Time
}

// Run reports until ctx ends, and then once more to say that the process leaves.
func (r *Reporter) Run(ctx context.Context) {
	client, err := r.Tracker.Kafka.Client(kafka.Impatient(liveFor)...)
	if err != nil {
		r.Tracker.Log.Error("cannot report this process's status", "error", err)
		return
	}
	defer client.Close()
	for ticks := time.Tick(pollInterval); ctx.Err() == nil; {
		if report := r.next(time.Now()); report != nil {
			r.publish(ctx, client, report)
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	leaving := r.newReport(time.Now())
	leaving.Leaving = true
	_ = r.send(last, client, leaving)
}

func (r *Reporter) newReport(now time.Time) *avro.Report {
	return &avro.Report{Worker: r.Worker, Version: r.Version, Roles: r.Roles, At: row.TimeOf(now)}
}

// next returns a report if one is due or a stage has changed its state, and else nil.
func (r *Reporter) next(now time.Time) *avro.Report {
	report := r.newReport(now)
	for _, monitor := range r.Monitors {
		report.Stages = append(report.Stages, stageReport(monitor.Name, monitor.Status(), now))
	}
	if len(r.sent) > 0 {
		last := r.sent[len(r.sent)-1]
		isDue := now.Sub(last.At.Std()).Abs() >= reportInterval-pollInterval/2
		if !isDue && slices.EqualFunc(last.Stages, report.Stages, sameState) {
			return nil
		}
		for i, before := range last.Stages {
			if s := &report.Stages[i]; s.Records == before.Records && sameState(before, *s) {
				s.ChangedAt = before.ChangedAt
			}
		}
	}
	if r.API != nil {
		report.API = r.API()
	}
	r.sent = append(r.sent, report)
	for len(r.sent) > 2 && now.Sub(r.sent[1].At.Std()).Abs() >= rateSpan-pollInterval {
		r.sent = r.sent[1:]
	}
	setRates(report, r.sent[0])
	return report
}

func stageReport(name string, s stage.Status, now time.Time) avro.StageReport {
	stamp := func(t time.Time) row.Time {
		if t.IsZero() {
			return 0
		}
		return row.TimeOf(t)
	}
	return avro.StageReport{
		Name:          name,
		State:         string(s.State),
		BatchBytes:    s.Tuning.Bytes,
		BatchItems:    s.Tuning.Items,
		BatchInterval: s.Tuning.Interval,
		Member:        s.Member,
		Partitions:    s.Partitions,
		Records:       s.Records,
		ChangedAt:     stamp(now),
		BlockedSince:  stamp(s.BlockedSince),
		LastError:     strings.ToValidUTF8(s.LastError[:min(len(s.LastError), maxErrorBytes)], ""),
		LastErrorAt:   stamp(s.LastErrorAt),
	}
}

func sameState(a, b avro.StageReport) bool {
	return a.State == b.State && a.Member == b.Member && (a.BlockedSince == 0) == (b.BlockedSince == 0) &&
		slices.Equal(a.Partitions, b.Partitions) && tuningOf(a) == tuningOf(b)
}

func setRates(report, earlier *avro.Report) {
	seconds := max(report.At.Std().Sub(earlier.At.Std()).Seconds(), 1)
	rate := func(now, then int64) float64 { return float64(now-then) / seconds }
	for i, before := range earlier.Stages {
		report.Stages[i].RecordsPerSecond = rate(report.Stages[i].Records, before.Records)
	}
	if now, then := report.API, earlier.API; now != nil {
		now.Rates = avro.APIRates{
			Accepted: rate(now.Accepted, then.Accepted), Refused: rate(now.Refused, then.Refused),
			RefusedRequests: rate(now.RefusedRequests, then.RefusedRequests),
		}
	}
}

// publish sends a report, and in one process also samples the lags and trims the topic. Each step has a time limit,
// so that it cannot make the process look dead.
func (r *Reporter) publish(ctx context.Context, client *kgo.Client, report *avro.Report) {
	try := func(action string, limit time.Duration, do func(context.Context) error) {
		limited, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		if err := do(limited); err != nil && ctx.Err() == nil {
			r.Tracker.Log.Warn("cannot "+action+", will try again", "error", err)
		}
	}
	now := time.Now()
	live := r.Tracker.live()
	isSampler := sampler(live) == r.Worker
	if isSampler && now.Sub(r.sampledAt) >= sampleInterval-pollInterval {
		own := slices.IndexFunc(live, func(other *avro.Report) bool { return other.Worker == r.Worker })
		live[own] = report
		r.sampledAt = now
		try("measure the lags", reportInterval, func(ctx context.Context) (err error) {
			report.Sample, err = r.Tracker.sample(ctx, live)
			return err
		})
	}
	try("report this process's status", liveFor, func(ctx context.Context) error { return r.send(ctx, client, report) })
	try("publish the unpriced calls", reportInterval, func(ctx context.Context) error {
		return r.publishSurvey(ctx, client)
	})
	if isSampler && now.Sub(r.trimmedAt) >= trimInterval {
		r.trimmedAt = now
		try("trim the status topic", reportInterval, func(ctx context.Context) error {
			return r.Tracker.trim(ctx, now.Add(-keepFor))
		})
	}
}

// sampler is the processor that owns the first partition. Without one it is the first worker. Sampling is no job of
// package jobs, because the lags matter most while no processor runs, and then no process leads the jobs.
func sampler(live []*avro.Report) string {
	if len(live) == 0 {
		return ""
	}
	return cmp.Or(firstPartitionOwner(live, kafka.Processor), live[0].Worker)
}

func (r *Reporter) send(ctx context.Context, client *kgo.Client, report *avro.Report) error {
	record := &kgo.Record{Topic: r.Tracker.Kafka.Status(), Value: avro.Reports.Append(nil, report)}
	settings, err := json.Marshal(r.Settings)
	if err != nil {
		return err
	}
	costs, err := encodeCosts(r.Costs)
	if err != nil {
		return err
	}
	record.Headers = []kgo.RecordHeader{{Key: settingsHeader, Value: settings}, {Key: costsHeader, Value: costs}}
	if r.DiskFull != nil && r.DiskFull() {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: diskFullHeader, Value: []byte("true")})
	}
	if report.Sample != nil {
		record.Key = []byte(sampleKey)
	}
	return kafka.Send(client, record)(ctx)
}

func (t *Tracker) sample(ctx context.Context, live []*avro.Report) (*avro.Sample, error) {
	stages, err := t.stages(ctx, live)
	if err != nil {
		return nil, err
	}
	sample := &avro.Sample{API: apiOf(live).APIRates}
	for _, s := range stages {
		sample.Stages = append(sample.Stages, s.StageSample)
	}
	return sample, nil
}

// trim deletes the reports from before limit, but never the last: the embedded broker would forget the offsets.
func (t *Tracker) trim(ctx context.Context, limit time.Time) error {
	topic := t.Kafka.Status()
	starts, startErr := kafka.Offsets(t.admin.ListStartOffsets(ctx, topic))
	fresh, freshErr := kafka.Offsets(t.admin.ListOffsetsAfterMilli(ctx, limit.UnixMilli(), topic))
	ends, endErr := kafka.Offsets(t.admin.ListEndOffsets(ctx, topic))
	cut := min(fresh[0], ends[0]-1)
	if err := errors.Join(startErr, freshErr, endErr); err != nil || cut <= starts[0] {
		return err
	}
	cuts := kadm.Offsets{}
	cuts.AddOffset(topic, 0, cut, -1)
	answers, err := t.admin.DeleteRecords(ctx, cuts)
	return errors.Join(err, answers.Error())
}

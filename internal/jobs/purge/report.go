package purge

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// shownFailures is how many failing requests `tracefold status` names.
const shownFailures = 5

type metrics struct {
	due     *prometheus.GaugeVec
	failing prometheus.Gauge
}

func newMetrics(monitor *stage.Monitor) metrics {
	return metrics{
		due: monitor.Metrics.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tracefold_deletion_due_timestamp_seconds",
			Help: "When a step was or will be due for its oldest open request. Absent if it has none.",
		}, []string{"step"}),
		failing: monitor.Metrics.NewGauge(prometheus.GaugeOpts{
			Name: "tracefold_deletions_failing",
			Help: "Requests to delete whose last attempt has failed. Each is tried again.",
		}),
	}
}

func (m metrics) reset() {
	m.due.Reset()
	m.failing.Set(0)
}

// report updates the metrics, and tells the catalog which requests are failing when that has changed.
func (l *leader) report(ctx context.Context) error {
	due := l.dueTimes()
	for _, step := range []string{"deletion", "recheck", "erasure"} {
		if at, open := due[step]; open {
			l.metrics.due.WithLabelValues(step).Set(float64(at.Unix()))
		} else {
			l.metrics.due.DeleteLabelValues(step)
		}
	}
	failures := l.queue.failures()
	l.metrics.failing.Set(float64(failures.Count))
	// The catalog is never trimmed, so an error whose text changes with each attempt is not written again.
	known := l.Catalog.Deletions.Failures()
	sameRequest := func(a, b catalog.DeletionFailure) bool { return a.ID == b.ID }
	if failures.Count == known.Count && slices.EqualFunc(failures.Oldest, known.Oldest, sameRequest) {
		return nil
	}
	return l.Catalog.Deletions.SetFailures(ctx, failures)
}

// dueTimes returns when each step is due for the oldest request that has yet to take it.
func (l *leader) dueTimes() map[string]time.Time {
	due := map[string]time.Time{}
	note := func(step string, at time.Time) {
		if earliest, found := due[step]; !found || at.Before(earliest) {
			due[step] = at
		}
	}
	l.queue.each(func(e *entry) {
		note("erasure", e.Received.Std().Add(l.EraseAfter))
		if e.Removed == 0 {
			note("deletion", max(e.Received, e.NotBefore).Std())
		} else if e.Checked == 0 {
			note("recheck", e.Removed.Std())
		}
	})
	return due
}

func (q *queue) failures() catalog.DeletionFailures {
	q.mu.Lock()
	defer q.mu.Unlock()
	var all []catalog.DeletionFailure
	for _, e := range q.entries {
		if e.Failures > 0 {
			all = append(all, catalog.DeletionFailure{ID: e.ID, ProjectID: e.ProjectID, Error: e.Error})
		}
	}
	for _, errs := range q.unreadable {
		for _, err := range errs {
			all = append(all, catalog.DeletionFailure{Error: err.Error()})
		}
	}
	slices.SortFunc(all, func(a, b catalog.DeletionFailure) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Error, b.Error))
	})
	return catalog.DeletionFailures{Count: len(all), Oldest: all[:min(len(all), shownFailures)]}
}

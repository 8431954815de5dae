package status

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

const (
	// surveyKey marks the records that hold a survey of unpriced calls, and no report.
	surveyKey = "unpriced"
	// surveyInterval is how often a survey is published again, so that a new tracker need not read far back.
	surveyInterval = 20 * time.Second
	// surveyLiveFor is how long a survey counts without that.
	surveyLiveFor = 3 * surveyInterval
)

// Unpriced returns the latest survey of the calls without a cost, or nil if no process publishes one.
func (t *Tracker) Unpriced() *avro.UnpricedSurvey {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.surveyReceivedAt) > surveyLiveFor {
		return nil
	}
	return t.survey
}

// addSurvey passes over a survey that it cannot read, as addReport does with a report.
func (t *Tracker) addSurvey(record *kgo.Record, at time.Time) {
	survey := new(avro.UnpricedSurvey)
	err := avro.UnpricedSurveys.Decode(slices.Clone(record.Value), survey)
	if err != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.survey = survey
	t.surveyReceivedAt = at
}

// publishSurvey sends this process's survey, if it has one that is new or due again.
func (r *Reporter) publishSurvey(ctx context.Context, client *kgo.Client) error {
	if r.Unpriced == nil {
		return nil
	}
	survey := r.Unpriced()
	if survey == nil || (survey == r.survey && time.Since(r.surveySentAt) < surveyInterval) {
		return nil
	}
	value := avro.UnpricedSurveys.Append(nil, survey)
	err := kafka.Send(client, &kgo.Record{Topic: r.Tracker.Kafka.Status(), Key: []byte(surveyKey), Value: value})(ctx)
	if err != nil {
		return err
	}
	r.survey = survey
	r.surveySentAt = time.Now()
	return nil
}

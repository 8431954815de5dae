package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/testenv"
)

const (
	// featureTurns are few, so that even a small input has processes enough to keep requests under way.
	featureTurns = 8

	maskingRules = `pattern [\pL\pM\pN._%+-]+@[\pL\pM\pN.-]+\.\pL[\pL\pM\pN-]+
pattern \b\d{4}([ -]?\d{4}){3}\b
pattern \bsk-[A-Za-z0-9_-]{16,}
name password
name api_key
name authorization
`
	modelCalls = row.EventsFull + " WHERE type = 'GENERATION' AND "
)

// input is a size of spans, and the number of processes that send them. A process sends about 50.
type input struct {
	name       string
	textFactor float64
	processes  int
}

var inputs = []input{{"small spans", 0.1, 160}, {"large spans", 5, 40}}

// feature is a way to take spans in. The plain one is protobuf over HTTP, with default settings.
type feature struct {
	name            string
	images, noUsage bool
	// prepare returns the flags of `up`, and how to send.
	prepare func(testenv.TB) ([]string, transport)
	// proof names rows that exist only if the feature has done its work.
	proof string
	// counter, if set, is a metric that counts the spans for which the feature has done its work.
	counter string
}

func with(send transport, flags ...string) func(testenv.TB) ([]string, transport) {
	return func(testenv.TB) ([]string, transport) { return flags, send }
}

var features = []feature{
	{name: "JSON", prepare: with(asJSON), proof: modelCalls + "input != ''"},
	{name: "gRPC", proof: modelCalls + "input != ''", prepare: func(t testenv.TB) ([]string, transport) {
		address := testenv.FreeAddr(t)
		return []string{"--grpc-listen", address}, overGRPC(address)
	}},
	{name: "log events", prepare: with(asLogEvents), proof: modelCalls + "input != ''"},
	{name: "dual mode", prepare: with(asProtobuf, "--write-mode", "dual"), proof: row.Observations},
	{
		name: "feed", prepare: with(asProtobuf, "--feed", "json"), proof: row.EventsFull,
		counter: `tracefold_feed_rows_total{stage="feed"}`,
	},
	{name: "masking", proof: modelCalls + "input LIKE '%REDACTED%'", prepare: func(t testenv.TB) ([]string, transport) {
		rules := testenv.WriteFile(t, filepath.Join(t.TempDir(), "masking.rules"), maskingRules)
		return []string{"--masking-rules", rules}, asProtobuf
	}},
	{
		name: "token counting", noUsage: true, prepare: with(asProtobuf),
		proof: modelCalls + "usage_details['input'] > 0",
	},
	{
		name: "media extraction", images: true, prepare: with(asProtobuf, "--media-extraction"),
		proof: modelCalls + "input LIKE '%@@@langfuseMedia%'",
	},
}

var featuresScenario = scenario{
	name: "features", about: "the CPU of each feature, against the same agent spans sent the plain way", runs: 1,
	marks: featureMarks(),
	run: func(ctx context.Context, b *bench, f *figures) error {
		for _, in := range inputs {
			if err := b.compareFeatures(ctx, in, f); err != nil {
				return fmt.Errorf("%s: %w", in.name, err)
			}
		}
		return nil
	},
}

func (in input) againstPlain(name string) string { return in.name + ": " + name + ", against plain" }

func featureMarks() (marks []mark) {
	for _, in := range inputs {
		for _, c := range chores {
			marks = append(marks, under(in.againstPlain(c.name), 3))
		}
		for _, feat := range features {
			marks = append(marks, under(in.againstPlain(feat.name), 3))
		}
	}
	return marks
}

func (b *bench) compareFeatures(ctx context.Context, in input, f *figures) error {
	report := func(name string, micros, plainMicros float64) {
		f.add(in.name+": "+name, "µs/span", micros)
		f.add(in.againstPlain(name), "times", ratio(micros, plainMicros))
	}
	// The setting of erasure does nothing until the last chore deletes traces.
	plain := feature{name: "plain", prepare: with(asProtobuf, "--erase-after", "1s")}
	var plainMicros float64
	err := b.takeIn(ctx, in, plain, func(inst *installation, micros float64) error {
		plainMicros = micros
		f.add(in.name+": sent", "spans", float64(inst.spans()))
		f.add(in.name+": plain", "µs/span", micros)
		for _, c := range chores {
			micros, err := c.run(ctx, inst)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			report(c.name, micros, plainMicros)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, feat := range features {
		counterpart := plainMicros
		if feat.images {
			plainImages := feature{name: "plain, with images", images: true, prepare: with(asProtobuf)}
			if err := b.takeIn(ctx, in, plainImages, func(_ *installation, micros float64) error {
				counterpart = micros
				f.add(in.name+": "+plainImages.name, "µs/span", micros)
				return nil
			}); err != nil {
				return err
			}
		}
		if err := b.takeIn(ctx, in, feat, func(inst *installation, micros float64) error {
			report(feat.name, micros, counterpart)
			return inst.await(ctx, feat.proof, 1)
		}); err != nil {
			return err
		}
	}
	return nil
}

// takeIn sends an input to a fresh installation. Then it calls use with the CPU that the pipeline and ClickHouse
// took for a span, in microseconds.
func (b *bench) takeIn(ctx context.Context, in input, feat feature, use func(*installation, float64) error) error {
	began := time.Now()
	scope := new(testenv.Scope)
	defer scope.Close()
	flags, send := feat.prepare(scope)
	err := onInstallation(flags, func(inst *installation) error {
		s := shape{textFactor: in.textFactor, images: feat.images, noUsage: feat.noUsage}
		agents := b.newFleet(inst.tenants, b.scaled(in.processes), featureTurns, s)
		agents.transport = send
		u, err := inst.measure(func() error {
			if err := inst.agentBurst(ctx, agents); err != nil {
				return err
			}
			if err := inst.awaitCounter(ctx, feat.counter); err != nil {
				return err
			}
			return inst.finish(ctx)
		})
		if err != nil {
			return err
		}
		return use(inst, microsEach(u.cpu(), inst.spans()))
	})
	if err != nil {
		return fmt.Errorf("%s: %w", feat.name, err)
	}
	fmt.Fprintf(os.Stderr, "  %s, %s: %s\n", in.name, feat.name, time.Since(began).Round(time.Second))
	return nil
}

// awaitCounter waits until a metric has counted all spans. It does nothing without one.
func (inst *installation) awaitCounter(ctx context.Context, series string) error {
	if series == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	for {
		counted, err := inst.metric(ctx, series)
		if err != nil || counted >= inst.spans() {
			return err
		}
		pace.Sleep(ctx, time.Second)
	}
}

// finish waits until each span has one row, and no merge is under way.
func (inst *installation) finish(ctx context.Context) error {
	if err := inst.verify(ctx, inst.tenants...); err != nil {
		return err
	}
	return inst.awaitMerges(ctx)
}

// Bench measures `tracefold up`, with its default settings, under a seeded workload of LLM traces. Each run starts on
// an empty directory. It exits with 1 if a span is not stored exactly once, or if a median misses its mark.
//
//	make bench                             every scenario but memory and soak
//	make bench ARGS='-json otlp batch'     some of them, for a script
//	make bench ARGS='-runs 1 -scale 0.05'  a quick trial, too small for its figures to mean much
//
// CPU and memory are read from /proc, so it needs Linux.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// runTimeout ends a run of scale 1 that keeps making progress and never finishes.
const runTimeout = 45 * time.Minute

type scenario struct {
	name, about string
	// runs is the default number.
	runs int
	// long scenarios run only when they are named.
	long  bool
	run   func(context.Context, *bench, *figures) error
	marks []mark
}

var scenarios = []scenario{
	otlpScenario, batchScenario, agentsScenario, agentsSteadyScenario, rootLastScenario, latencyScenario,
	noisyScenario(neighbours), featuresScenario, readsScenario, customersScenario, backfillScenario, growthScenario,
	rolesScenario, memoryScenario, soakScenario,
}

// bench is what all runs share.
type bench struct {
	*workload
	scale float64
	// otlpRates are the spans stored per second in each burst over OTLP so far.
	otlpRates []float64
}

// scaled applies the scale to a count, which stays above zero.
func (b *bench) scaled(count int) int { return max(1, int(float64(count)*b.scale)) }

func main() {
	seed := flag.Uint64("seed", 1, "seed of the ids and the text")
	runs := flag.Int("runs", 0, "runs of each scenario (default 3, and 1 of those that take minutes)")
	scale := flag.Float64("scale", 1, "factor on every size and duration")
	asJSON := flag.Bool("json", false, "print JSON")
	flag.Func("neighbours", "a `list` of those that noisy runs (default "+strings.Join(neighbourNames(), ",")+")",
		pickNeighbours)
	flag.Usage = help
	flag.Parse()
	chosen, err := choose(flag.Args())
	if *runs < 0 || !(*scale > 0 && *scale <= 100) {
		err = errors.New("-runs must not be negative, and -scale must be above 0 and at most 100")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}

	b := &bench{workload: newWorkload(*seed), scale: *scale}
	out := report{Seed: *seed, Scale: *scale, Cores: runtime.NumCPU(), Scenarios: b.runAll(chosen, *runs)}
	if *asJSON {
		err = json.NewEncoder(os.Stdout).Encode(out)
	} else {
		err = out.print(os.Stdout)
	}
	if err = errors.Join(err, out.problems()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func help() {
	fmt.Fprint(os.Stderr, "Usage: bench [flags] [scenario ...]\n\n")
	for _, s := range scenarios {
		fmt.Fprintf(os.Stderr, "  %-14s %s\n", s.name, s.about)
	}
	fmt.Fprintln(os.Stderr)
	flag.PrintDefaults()
}

func choose(names []string) (chosen []scenario, err error) {
	if len(names) == 0 {
		return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return s.long }), nil
	}
	for _, name := range names {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
		if i < 0 {
			return nil, fmt.Errorf("%q is not a scenario; -h lists them, and flags go before them", name)
		}
		chosen = append(chosen, scenarios[i])
	}
	return chosen, nil
}

func (b *bench) runAll(chosen []scenario, runs int) (results []result) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, s := range chosen {
		measured, err := b.repeat(ctx, s, cmp.Or(runs, s.runs))
		results = append(results, summarize(s, measured, err))
		if ctx.Err() != nil {
			break
		}
	}
	return results
}

// repeat returns the figures of the runs before the first that fails.
func (b *bench) repeat(ctx context.Context, s scenario, runs int) (measured []figures, err error) {
	for i := range runs {
		fmt.Fprintf(os.Stderr, "%s: run %d of %d\n", s.name, i+1, runs)
		var f figures
		ctx, cancel := context.WithTimeout(ctx, time.Duration(max(b.scale, 1)*float64(runTimeout)))
		err := s.run(ctx, b, &f)
		cancel()
		if err != nil {
			return measured, fmt.Errorf("run %d: %w", i+1, err)
		}
		measured = append(measured, f)
	}
	return measured, nil
}

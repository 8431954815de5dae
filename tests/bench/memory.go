package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/testenv"
)

const (
	memoryLimit = 1 << 30
	// enoughAccepted is the number of accepted requests after which the refused ones are not sent again.
	enoughAccepted = 3

	highestPeak   = "highest peak RSS"
	refusedInputs = "inputs refused for their size"
)

var onlyTrials = flag.String("trials", "", "regular expression for the trials of the scenario memory to run")

var memoryScenario = scenario{
	name:  "memory",
	about: "sixteen costly requests of each kind at once with --memory 1GiB, live and waiting in Kafka at a start",
	runs:  1,
	long:  true,
	marks: []mark{under(highestPeak, memoryLimit>>20), none(refusedInputs)},
	run: func(ctx context.Context, _ *bench, f *figures) error {
		chosen, err := regexp.Compile(*onlyTrials)
		if err != nil {
			return err
		}
		var highest, refused float64
		for _, trial := range memoryTrials() {
			if !chosen.MatchString(trial.name()) {
				continue
			}
			peak, err := trial.run(ctx)
			if r, is := errors.AsType[*refusal](err); is && r.status == http.StatusRequestEntityTooLarge {
				refused++
			} else if err != nil {
				return fmt.Errorf("%s: %w", trial.name(), err)
			}
			fmt.Fprintf(os.Stderr, "%s: %.0f MiB, error %v\n", trial.name(), peak, err)
			f.add(trial.name(), "MiB", peak)
			highest = max(highest, peak)
		}
		f.add(highestPeak, "MiB", highest)
		f.add(refusedInputs, "inputs", refused)
		return nil
	},
}

// The settings under which an input is tried.
const (
	plainly = "plain"
	masked  = "masked"
	dual    = "dual mode"
	// waiting lets the requests gather in Kafka, and starts the process again before it works on them.
	waiting = "waiting"
)

// memoryTrial is one input under one setting.
type memoryTrial struct {
	costlyInput
	setting string
}

func memoryTrials() (trials []memoryTrial) {
	for _, input := range costlyInputs {
		for _, setting := range append([]string{plainly}, input.alsoTried...) {
			trials = append(trials, memoryTrial{input, setting})
		}
	}
	return trials
}

func (m memoryTrial) name() string { return m.about + ", " + m.setting }

// run returns the pipeline's peak memory in MiB.
func (m memoryTrial) run(ctx context.Context) (peak float64, err error) {
	scope := new(testenv.Scope)
	defer scope.Close()
	flags := []string{"--memory", fmt.Sprint(memoryLimit)}
	switch m.setting {
	case masked:
		rules := testenv.WriteFile(scope, filepath.Join(scope.TempDir(), "masking.rules"), maskingRules)
		flags = append(flags, "--masking-rules", rules)
	case dual:
		flags = append(flags, "--write-mode", "dual")
	}
	var floodErr error
	err = onInstallation(flags, func(inst *installation) error {
		floodErr = m.flood(ctx, inst)
		used, err := costOf(inst.pipeline)
		peak = used.peakMB * 1e6 / (1 << 20)
		return err
	})
	return peak, errors.Join(err, floodErr)
}

// flood returns once all that was accepted is stored.
func (m memoryTrial) flood(ctx context.Context, inst *installation) error {
	if m.setting == waiting {
		inst.Run(inst.scope, "connectors", "pause", "processor")
	}
	accepted, err := m.send(ctx, inst.first)
	if err != nil {
		return err
	}
	if m.setting == waiting {
		if err := inst.restart(); err != nil {
			return err
		}
		inst.Run(inst.scope, "connectors", "resume", "processor")
	}
	return inst.await(ctx, m.table, accepted*m.rows)
}

// send makes burstSenders requests at once, and returns how many were accepted.
func (m memoryTrial) send(ctx context.Context, t *tenant) (int, error) {
	requests := make([][]byte, burstSenders)
	for n := range requests {
		requests[n] = m.gzipped(n)
	}
	var accepted atomic.Int64
	err := each(ctx, burstSenders, burstSenders, func(ctx context.Context, n int) error {
		for {
			err := m.post(ctx, t, requests[n])
			if err == nil {
				accepted.Add(1)
			}
			if r, is := errors.AsType[*refusal](err); !is || r.status != http.StatusServiceUnavailable {
				return err
			}
			if !pace.Sleep(ctx, time.Second+time.Duration(n)*pollInterval) || accepted.Load() >= enoughAccepted {
				return ctx.Err()
			}
		}
	})
	return int(accepted.Load()), err
}

// restart stops the pipeline and starts it again, which begins its peak anew.
func (inst *installation) restart() (err error) {
	if err := inst.Node.Stop(); err != nil {
		return err
	}
	inst.Node.Start()
	inst.pipeline, err = procfs.NewProc(inst.Node.PID())
	return err
}

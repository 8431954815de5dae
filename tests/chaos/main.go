// Chaos sends mixed load from several tenants to Tracefold on real Kafka, ClickHouse and S3. Meanwhile it injects
// seeded faults, deletes and edits what was sent, and does what an operator does. It then compares the tables with
// what they must hold, and the feed with the tables, field by field. It searches every store for the secrets of what
// was deleted, and exits with 1 if anything differs or is left.
//
// It plays two rounds: one with Tracefold alone, and one beside Langfuse's Postgres, because only there do edits hold.
//
//	make chaos                                                  both rounds
//	make chaos ARGS='-mode alone -events 20000 -faults 35'      each kind of fault once
//	make chaos ARGS='-events 5000 -faults 6 -only restore|edit' only some kinds
//	make chaos ARGS='-events 300000 -outage 3m'                 memory while ClickHouse is down
//	make chaos ARGS='-events 5000 -faults 0 -sabotage'          a round that must fail; -h lists the other ways
//
// A seed fixes the events and the list of faults, but not what each process is doing when one strikes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"github.com/tracefold/tracefold/testenv"
)

// These are the parts of the events and the faults that the round beside Langfuse gets, if both are played.
// It gets few events because each costs it several times as much.
const (
	besideEventPercent = 10
	besideFaultPercent = 30
)

func main() {
	s := settings{stallLimit: time.Minute}
	mode := flag.String("mode", "both", "the rounds to play: alone, beside (Langfuse) or both")
	flag.Uint64Var(&s.seed, "seed", 1, "seed of the events and the faults")
	flag.IntVar(&s.events, "events", 100_000, "spans and batch events to send")
	flag.IntVar(&s.faults, "faults", 100, fmt.Sprintf("faults to inject; %d cover every kind", len(allKinds())))
	flag.IntVar(&s.unmerged, "unmerged", 15, "last faults of a round during which the events tables do not merge")
	flag.DurationVar(&s.gap, "gap", 2500*time.Millisecond, "least time from one fault to the next")
	flag.DurationVar(&s.outage, "outage", 0, "in place of the faults, keep ClickHouse down for this long")
	flag.DurationVar(&s.stallLimit, "stall", s.stallLimit, "work time without a commit that counts as a stall")
	flag.BoolVar(&s.sabotage.commit, "sabotage", false, "commit the processors' offsets early")
	flag.BoolVar(&s.sabotage.trace, "sabotage-trace", false, "bring a deleted trace back")
	flag.BoolVar(&s.sabotage.secret, "sabotage-secret", false, "leave a deleted trace's secret in every store")
	flag.BoolVar(&s.sabotage.edit, "sabotage-edit", false, "undo the edits, beside Langfuse")
	const onlyHelp = "inject only the kinds of fault whose names match this `pattern`, such as 'freeze|Kafka'"
	flag.Func("only", onlyHelp, func(pattern string) (err error) {
		s.only, err = regexp.Compile(pattern)
		return err
	})
	flag.Parse()
	rounds, err := s.rounds(*mode)
	if flag.NArg() > 0 {
		err = errors.New("it takes only flags")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(2)
	}
	if err := playAll(rounds); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

// rounds returns the settings of each round that a mode asks for.
func (s settings) rounds(mode string) ([]settings, error) {
	if s.events < 1 || s.faults < 0 || s.unmerged < 0 || s.gap <= 0 || s.stallLimit <= 0 || s.outage < 0 {
		return nil, errors.New("-events, -gap and -stall must be above zero, and no number below")
	}
	alone, beside := s, s
	beside.besideLangfuse = true
	onlyBeside := s.sabotage.edit || len(alone.kinds()) == 0
	switch {
	case len(beside.kinds()) == 0:
		return nil, errors.New("no kind of fault matches -only")
	case mode != "alone" && mode != "beside" && mode != "both":
		return nil, errors.New("-mode must be alone, beside or both")
	case mode == "alone" && onlyBeside:
		return nil, errors.New("edits are made only beside Langfuse")
	case mode == "beside" || onlyBeside:
		return []settings{beside}, nil
	case mode == "alone" || s.outage > 0 || s.sabotage != (sabotage{}):
		return []settings{alone}, nil
	}
	beside.events = s.events * besideEventPercent / 100
	beside.faults = s.faults * besideFaultPercent / 100
	alone.events -= beside.events
	alone.faults -= beside.faults
	return []settings{alone, beside}, nil
}

func playAll(rounds []settings) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var failures []error
	for _, s := range rounds {
		if ctx.Err() == nil {
			failures = append(failures, playAndPrint(ctx, s))
		}
	}
	return errors.Join(append(failures, ctx.Err())...)
}

// playAndPrint plays a round on servers of its own. It keeps the logs if the round fails.
func playAndPrint(ctx context.Context, s settings) (err error) {
	s.logDir, err = os.MkdirTemp("", "tracefold-chaos-")
	if err != nil {
		return err
	}
	var scope testenv.Scope
	defer scope.Close()
	outcome, err := play(ctx, &scope, startServers(&scope), s)
	if err != nil {
		return fmt.Errorf("%w; the logs are in %s", err, s.logDir)
	}
	outcome.print(os.Stdout)
	if len(outcome.problems()) > 0 {
		return fmt.Errorf("the round %s failed; the logs are in %s", s.mode(), s.logDir)
	}
	return os.RemoveAll(s.logDir)
}

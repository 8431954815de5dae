// Chaos sends mixed load from several tenants to Tracefold on real Kafka, ClickHouse and S3, injects seeded faults,
// and then compares every acknowledged event with the tables, field by field. It exits with 1 if anything differs.
//
//	make chaos                                      200 faults over one million events
//	make chaos ARGS='-events 50000 -faults 21'      each kind of fault once
//	make chaos ARGS='-events 300000 -outage 3m'     memory while ClickHouse is down
//	make chaos ARGS='-events 5000 -faults 0 -sabotage'     a round that must fail
//
// A seed fixes the events and the order of the faults, but not what each process is doing when one strikes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/tracefold/tracefold/testenv"
)

func main() {
	s := settings{timed: true}
	flag.Uint64Var(&s.seed, "seed", 1, "seed of the events and the faults")
	flag.IntVar(&s.events, "events", 1_000_000, "spans and batch events to send")
	flag.IntVar(&s.faults, "faults", 200, fmt.Sprintf("faults to inject; %d cover every kind", len(kinds())))
	flag.DurationVar(&s.gap, "gap", 3500*time.Millisecond, "time from one fault to the next")
	flag.DurationVar(&s.outage, "outage", 0, "in place of the faults, keep ClickHouse down for this long")
	flag.BoolVar(&s.sabotage, "sabotage", false, "commit the processors' offsets early, which the checker must notice")
	s.kinds = kinds()
	flag.Func("only", "inject only the kinds of fault whose names match this `pattern`, such as 'freeze|Kafka'", func(text string) error {
		pattern, err := regexp.Compile(text)
		if err != nil {
			return err
		}
		if s.kinds = slices.DeleteFunc(kinds(), func(k kind) bool { return !pattern.MatchString(k.name) }); len(s.kinds) == 0 {
			return errors.New("no kind of fault matches")
		}
		return nil
	})
	flag.Parse()
	if flag.NArg() > 0 || s.events < 1 || s.faults < 0 || s.gap <= 0 || s.outage < 0 {
		fmt.Fprintln(os.Stderr, "chaos takes only flags: -events and -gap above zero, -faults and -outage not below")
		os.Exit(2)
	}
	if err := run(s); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func run(s settings) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.logDir, err = os.MkdirTemp("", "tracefold-chaos-"); err != nil {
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
		return fmt.Errorf("the round failed; the logs are in %s", s.logDir)
	}
	return os.RemoveAll(s.logDir)
}
